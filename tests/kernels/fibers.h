// Functions that take turns on one thread, each on a stack of its own.
#pragma once

#include <functional>
#include <memory>

namespace checkpoint::test {

class Fiber {
 public:
  // `body` must neither return nor throw, and must own nothing when the fiber is destroyed.
  explicit Fiber(std::function<void()> body);
  ~Fiber();

  // Runs the body until it calls `pause`.
  void resume();
  void pause();

 private:
  struct State;
  static void enter();

  std::unique_ptr<State> state_;
};

}  // namespace checkpoint::test
