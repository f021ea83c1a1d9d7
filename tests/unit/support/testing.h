// What every layer's tests share. They run in the root of the checkout.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>

#include "weir/error.h"

namespace weir::test {

/// Passes if `action` throws an Error of this kind, on one line, that holds `words`.
template <class Action>
testing::AssertionResult fails_with(ErrorKind kind, std::string_view words, Action&& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.kind() == kind && message.find(words) != message.npos &&
        message.find('\n') == message.npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "kind " << static_cast<int>(error.kind()) << ": " << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

/// A fresh folder that is removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    do {
      path_ = std::filesystem::temp_directory_path() /
              ("weir-test-" + std::to_string(std::random_device()()));
    } while (!std::filesystem::create_directory(path_));
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(std::string_view name, std::string_view bytes) const {
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace weir::test
