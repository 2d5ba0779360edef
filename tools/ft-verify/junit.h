#pragma once

#include <string>

#include "checkpoint/verify.h"

namespace checkpoint::cli {

// A test case for each check, with its findings.
std::string junit_xml(const VerifyResult& result, double seconds);

}  // namespace checkpoint::cli
