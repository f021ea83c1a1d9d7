// Deciders: pplx-decider v1 and v1.1, and d3. Each is a backbone with a read-out for a head.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/catalogue.h"

namespace weir::checkpoint {

/// The hashes that a decider's publisher gives, of the files that are there and that Weir may read.
struct Manifest {
  struct Entry {
    std::filesystem::path path;
    std::string sha256;
  };

  std::string name;
  std::vector<Entry> entries;
};

struct DecisionConfig {
  enum class Wording { pplx, d3 };

  Wording wording = Wording::pplx;
  std::vector<std::string> codes;  ///< One for each row of the read-out.
  std::vector<Token> code_tokens;  ///< One for each code, or none.
  double temperature = 1;
  bool causal = true;
  std::optional<Manifest> manifest;
};

/// What a decider has that its backbone has not.
struct Decider {
  DecisionConfig config;
  Source readout;
};

/// Nothing if the folder holds an ordinary model. Throws if it holds a decider that is not whole,
/// or one of another format.
std::optional<Decider> read_decider(const std::filesystem::path& folder, ModelFiles& files);

/// As make_catalogue, for a backbone whose head is the decider's.
std::unique_ptr<Checkpoint> make_decider(Decider decider, Config backbone,
                                         const std::function<Source(const TensorSpec&)>& find,
                                         std::function<TextAssets()> text);

/// The `index`th of A to Z and then AA to ZZ, from which answer codes are taken.
std::string nth_code(int index);
inline constexpr int possible_codes = 26 + 26 * 26;

}  // namespace weir::checkpoint
