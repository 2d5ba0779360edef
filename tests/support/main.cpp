#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>

#include "support/loopback_hub.h"

namespace {

// An installed FreeToken would join every verification, and take seconds each time.
void hide_the_engine() {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path == nullptr ? "" : path);
  std::string kept;
  std::error_code ignored;
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!std::filesystem::exists(folder + "/ft", ignored))
      kept += (kept.empty() ? "" : ":") + folder;
  }
  setenv("PATH", kept.c_str(), 1);
}

}  // namespace

int main(int argc, char** argv) {
  checkpoint::test::isolate_from_the_hub();
  hide_the_engine();
  return Catch::Session().run(argc, argv);
}
