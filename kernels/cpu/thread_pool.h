// Threads for steps of a few microseconds: they spin for a while before they sleep.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace checkpoint::kernels {

class ThreadPool {
 public:
  using Task = std::function<void(std::size_t task, unsigned thread)>;

  explicit ThreadPool(unsigned threads);  // the calling one included
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { close(); }

  // Hands out tasks in order, and rethrows the first failure once none is running.
  void run(std::size_t count, const Task& task);
  [[nodiscard]] unsigned size() const { return static_cast<unsigned>(threads_.size()) + 1; }

 private:
  void serve(unsigned thread);
  void drain(unsigned thread);
  void close();

  // Only whoever holds a claim may read these two.
  const Task* task_ = nullptr;
  std::size_t count_ = 0;
  alignas(64) std::atomic<std::size_t> unclaimed_ = 0;
  std::atomic<std::size_t> unfinished_ = 0;
  alignas(64) std::atomic<int> round_ = 0;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

// The processors that this process may run on.
unsigned available_processors();

}  // namespace checkpoint::kernels
