// Converts a download with libcheckpoint, then verifies the result.
#include <checkpoint/convert.h>
#include <checkpoint/verify.h>

#include <iostream>

namespace {

int show(const checkpoint::Report& report) {
  for (const checkpoint::Finding& finding : report.findings) {
    std::cerr << finding.code << ": " << finding.message << '\n';
  }
  return static_cast<int>(report.status());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: convert-and-verify SRC OUT\n";
    return 2;
  }
  const checkpoint::ConvertResult converted =
      checkpoint::convert({.source = argv[1], .output = argv[2]});
  if (const int status = show(converted.report); status != 0) return status;
  std::cout << "converted " << converted.plan->family << ", " << converted.plan->output_bytes
            << " bytes\n";

  const checkpoint::VerifyResult verified = checkpoint::verify({.path = argv[2]});
  for (const checkpoint::Check& check : verified.report.checks) {
    if (check.status == checkpoint::CheckStatus::kPassed) std::cout << check.name << " passed\n";
  }
  return show(verified.report);
}
