#pragma once

#include <string>

#include "checkpoint/verify.h"

namespace checkpoint::cli {

// A JUnit report with one test case for each check, holding that check's findings.
std::string junit_xml(const VerifyResult& result, double seconds);

}  // namespace checkpoint::cli
