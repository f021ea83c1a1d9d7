#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "json/json.h"
#include "os/descriptor.h"
#include "weir/batch.h"

namespace weir::cli {

/// The file of a batch's results: JSON Lines, or CSV if its name ends so. FILE.job, beside it, says
/// what made it, so that only the same job goes on from its last whole row.
class BatchOutput {
 public:
  /// `job` has a digest for each thing that the results depend on. Throws if the file is there
  /// and is another job's, or if another process is writing it. "-" is standard output.
  BatchOutput(std::filesystem::path path, std::vector<std::string> columns, const Json& job);

  std::uint64_t rows() const { return rows_; }
  std::uint64_t failures() const { return failures_; }

  void write(const RowResult& result);

 private:
  void begin(const Json& job) const;
  void check_job(const Json& job) const;
  void resume();
  std::string header() const;
  std::string record(const RowResult& result) const;
  [[noreturn]] void refuse(std::string_view why) const;
  [[noreturn]] void fail_to_write() const;

  const std::filesystem::path path_;
  const std::string job_path_ = path_.string() + ".job";
  const std::vector<std::string> columns_;
  const bool is_csv_;
  Descriptor file_;
  std::uint64_t rows_ = 0;
  std::uint64_t failures_ = 0;
};

}  // namespace weir::cli
