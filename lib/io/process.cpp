#include "io/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include "io/file_system.h"

namespace checkpoint {
namespace {

constexpr std::size_t kMaxOutputBytes = 16 << 20;
constexpr int kPollMilliseconds = 100;

// Kills and reaps the program on every way out.
class Child {
 public:
  explicit Child(std::vector<std::string>& words) {
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw IoError(errno, "run", words.front());
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    const int error =
        ::posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    ::close(ends[1]);
    output_ = ends[0];
    if (error == 0) return;
    ::close(output_);
    throw IoError(error, "run", words.front());
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    ::close(output_);
    if (status_) return;
    ::kill(id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }

  // Waits briefly for output and appends it. Returns false once the program has ended and all of
  // its output has been read.
  bool read_some(std::string& text) {
    if (int status = 0; !status_ && ::waitpid(id_, &status, WNOHANG) == id_) status_ = status;
    pollfd ready{.fd = at_end_ ? -1 : output_, .events = POLLIN};
    if (::poll(&ready, 1, status_ ? 0 : kPollMilliseconds) <= 0) return !status_;
    std::array<char, 65536> buffer{};
    const ssize_t count = ::read(output_, buffer.data(), buffer.size());
    if (count > 0) text.append(buffer.data(), static_cast<std::size_t>(count));
    at_end_ = count == 0;
    return true;
  }

  [[nodiscard]] bool succeeded() const { return status_ == 0; }

 private:
  pid_t id_ = 0;
  int output_ = -1;
  bool at_end_ = false;
  std::optional<int> status_;  // set once the program has been reaped
};

}  // namespace

ProcessOutput run_process(std::vector<std::string> words, std::chrono::seconds timeout,
                          const std::function<void()>& poll) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  Child child(words);
  ProcessOutput output;
  while (!output.exceeded_limits && child.read_some(output.text)) {
    poll();
    output.exceeded_limits =
        output.text.size() > kMaxOutputBytes || std::chrono::steady_clock::now() > deadline;
  }
  // Ctrl-C reaches the program too, and its death must not be taken for a failure.
  poll();
  output.succeeded = child.succeeded();
  return output;
}

}  // namespace checkpoint
