// Turns a skip into a failure, unless tests/expected-skips.txt lists it.
#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <string_view>

namespace {

/// The tests run in the root of the checkout.
bool is_expected(std::string_view message) {
  std::ifstream list("tests/expected-skips.txt");
  for (std::string line; std::getline(list, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    if (message.find(line) != std::string_view::npos) return true;
  }
  return false;
}

class SkipCheck : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    const testing::TestResult& result = *test.result();
    for (int i = 0; i < result.total_part_count(); ++i) {
      const testing::TestPartResult& part = result.GetTestPartResult(i);
      if (part.skipped() && !is_expected(part.message())) {
        FAIL() << "tests/expected-skips.txt does not list this skip";
      }
    }
  }
};

[[maybe_unused]] const bool registered = [] {
  testing::UnitTest::GetInstance()->listeners().Append(new SkipCheck);
  return true;
}();

}  // namespace
