// Refusals, text files and random models. test_gguf.py and test_safetensors.py in tests/python/
// compare the values of real files with those that their makers' libraries read.
#include "checkpoint/checkpoint.h"

#include <cmath>

#include "base/format.h"
#include "base/half.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/safetensors/config_json.h"
#include "checkpoint/safetensors/container.h"
#include "os/file.h"
#include "support/testing.h"

namespace weir::checkpoint {
namespace {

std::unique_ptr<Checkpoint> open(const std::filesystem::path& path) {
  ModelFiles files;
  return checkpoint::open(path, files);
}

using test::fails_with;
using test::TemporaryFolder;

// A later field replaces an earlier one of the same name.
std::string config_text(std::string_view changes = R"("model_type":"llama")") {
  return concat(R"({"model_type":"llama","vocab_size":8,"hidden_size":4,"intermediate_size":6,
    "num_hidden_layers":1,"num_attention_heads":2,"tie_word_embeddings":true,
    "linear_num_key_heads":2,"linear_num_value_heads":4,"linear_key_head_dim":2,
    "linear_value_head_dim":2,"num_experts":4,"num_experts_per_tok":2,"moe_intermediate_size":2,)",
                changes, '}');
}

Config config_with(std::string_view changes) {
  return read_config(parse_json(config_text(changes), "config.json"));
}

std::string safetensors(std::string_view header, std::string_view data) {
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{header.size()});
  return concat(std::string_view(length.data(), 8), header, data);
}

// A Llama whose values count up from 0 through the file.
void write_model(const TemporaryFolder& folder) {
  std::string header;
  std::vector<float> values;
  for_each_tensor(config_with(R"("x":0)"), [&](const TensorSpec& spec) {
    const Shape shape = spec.is_matrix() ? Shape{spec.rows, spec.columns} : Shape{spec.columns};
    header += concat(header.empty() ? '{' : ',', "\"model.", spec.name,
                     R"(.weight":{"dtype":"F32","shape":)", describe(shape), R"(,"data_offsets":[)",
                     4 * values.size(), ',', 4 * (values.size() + spec.size()), "]}");
    for (std::uint64_t i = 0; i < spec.size(); ++i) values.push_back(values.size());
  });
  folder.write("config.json", config_text());
  folder.write("tokenizer.json", "{}");
  folder.write(
      "model.safetensors",
      safetensors(header + '}', {reinterpret_cast<char*>(values.data()), 4 * values.size()}));
}

template <class Action>
testing::AssertionResult refuses(std::string_view words, Action&& action) {
  return fails_with(ErrorKind::bad_model, words, action);
}

TEST(Config, RefusesByNameWhatWouldRunWrongly) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("model_type":"gemma")", "'gemma'"},
      {R"("model_type":"qwen4","indexer_compress_ratio":3)", "blocks of 3"},
      {R"("model_type":"qwen4","indexer_budget":30)", "not whole blocks"},
      {R"("model_type":"qwen4","indexer_kv_heads":2)", "indexer_kv_heads"},
      {R"("model_type":"qwen3_5","output_gate_type":"sigmoid")", "'sigmoid'"},
      {R"("attention_bias":true)", "attention_bias"},
      {R"("mlp_bias":true)", "mlp_bias"},
      {R"("use_sliding_window":true,"sliding_window":8)", "sliding-window"},
      {R"("layer_types":["sliding_attention"])", "sliding_attention"},
      {R"("layer_types":[])", "lists 0 layers"},
      {R"("hidden_act":"gelu")", "'gelu'"},
      {R"("rope_scaling":{"type":"yarn","factor":0.5})", "YaRN"},
      {R"("rope_parameters":{"rope_type":"linear"})", "'linear'"},
      {R"("rope_theta":0)", "base of 0"},
      {R"("head_dim":3)", "3 dimensions"},
      {R"("num_attention_heads":3,"head_dim":2,"num_key_value_heads":2)", "cannot share"},
      {R"("hidden_size":-4)", "'hidden_size' in 'config.json' should be a whole number"},
      {R"("hidden_size":18446744073709551615)", "hidden_size"},
      {R"("hidden_size":1e999)", "too large"},
      {R"("vocab_size":null)", "lacks 'vocab_size'"},
      {R"("rms_norm_eps":-1)", "epsilon"},
      {R"("model_type":"qwen3_5","linear_conv_kernel_dim":3)", "3 taps"},
      {R"("model_type":"qwen3_5","linear_num_value_heads":3)", "3 value heads"},
      {R"("model_type":"qwen3_moe","mlp_only_layers":[0])", "mlp_only_layers"},
      {R"("model_type":"qwen3_moe","num_experts_per_tok":5)", "5 of 4 experts"},
      {R"("model_type":"qwen3_moe","num_hidden_layers":33,"num_experts":4096)", "135168 experts"},
      {R"("hidden_size":4.5)", "should be a whole number"},
      {R"("hidden_size":1e19)", "should be a whole number"},
      {R"("x":1,)", "'config.json' is not valid JSON at line 4, column"},
      {"\"x\":\"a\n\n\"", "is not valid JSON at line 4, column 103"},
  };
  for (const auto& one : cases) {
    EXPECT_TRUE(refuses(one.second, [&] { config_with(one.first); })) << one.first;
  }
  EXPECT_TRUE(refuses("nested", [] { config_with("\"x\":" + std::string(100000, '[')); }));
}

TEST(Config, TheOuterTieWins) {
  const auto nested = [](std::string_view outer) {
    const std::string text =
        concat(R"({"model_type":"qwen3_5",)", outer, R"("text_config":)", config_text(), '}');
    return read_config(parse_json(text, "config.json"));
  };
  EXPECT_TRUE(nested("").tied_head);
  EXPECT_FALSE(nested(R"("tie_word_embeddings":false,)").tied_head);
}

TEST(Folder, OpensByFolderOrFileAndSourcesOutliveIt) {
  const TemporaryFolder folder;
  write_model(folder);
  for (const char* name : {"", "config.json", "model.safetensors"}) {
    const Source embedding = open(folder.path() / name)->matrix("embed_tokens");
    std::vector<float> row(4);
    embedding->read(2, row);
    EXPECT_EQ(row, (std::vector<float>{8, 9, 10, 11}));
  }
}

TEST(Folder, RefusesDamagedWeights) {
  const TemporaryFolder folder;
  write_model(folder);
  const std::string whole = [&] {
    const File file(folder.path() / "model.safetensors");
    return file.read(0, file.size());
  }();
  const auto tensor = [](std::string_view fields) {
    return safetensors(concat(R"({"t":{"dtype":"F32",)", fields, "}}"), "12345678");
  };
  const std::pair<std::string, const char*> cases[] = {
      {"", "is empty"},
      {"abc", "cut off"},
      {whole.substr(0, 100), "cut off inside its header"},
      {whole.substr(0, whole.size() - 1), "'model.norm.weight' in 'model.safetensors' ends at"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"},
      {"\n<!DOCTYPE html><html>", "HTML page"},
      {std::string(64, '\xFF'), "not a safetensors file"},
      {safetensors("[]", ""), "JSON object"},
      {safetensors("{}", ""), "'model.embed_tokens.weight' is missing"},
      {tensor(R"("shape":[3],"data_offsets":[0,8])"), "needs 12"},
      {tensor(R"("shape":[2],"data_offsets":[8,0])"), "'data_offsets' [8, 0]"},
      {tensor(R"("shape":[2])"), "'data_offsets' []"},
      {tensor(R"("shape":[-2],"data_offsets":[0,8])"), "impossible 'shape'"},
      {tensor(R"("shape":[[2]],"data_offsets":[0,8])"), "impossible 'shape'"},
      {tensor(R"("shape":[1,1,1,1,1,1,1,1,2],"data_offsets":[0,8])"), "impossible 'shape'"},
      {tensor(R"("shape":[2],"data_offsets":[0,1125899906842625])"), "impossible 'data_offsets'"},
      {tensor(R"("dtype":32)"), "impossible 'dtype'"},
      {tensor(R"("shape":[2],"data_offsets":[0,8],"other":{"shape":null}},
                 "__metadata__":{"shape":"x","dtype":[{}])"),
       "is missing"},
      {tensor("\"other\":" + std::string(100, '[')), "nested too deeply"},
      {tensor(R"("shape":[2],"data_offsets":[0,8]},"t":{"data_offsets":[0,0])"), "is also in"},
      {safetensors(R"({"t":[]})", ""), "impossible entry"},
      {safetensors("{,}", ""), "not valid JSON at byte 2"},
      {tensor(R"("shape":[4294967296,4294967296],"data_offsets":[0,0])"), "impossible 'shape'"},
      {tensor(R"("shape":[2],"data_offsets":[0,8]},
                 "u":{"dtype":"U8","shape":[1],"data_offsets":[7,8])"),
       "overlap"},
      {safetensors(R"({"model.embed_tokens.weight":
                      {"dtype":"F64","shape":[8,4],"data_offsets":[0,0]}})",
                   ""),
       "the type 'F64'"},
  };
  for (const auto& [bytes, words] : cases) {
    folder.write("model.safetensors", bytes);
    EXPECT_TRUE(refuses(words, [&] { open(folder.path()); })) << words;
  }
  folder.write("model.safetensors", whole);
  folder.write("config.json", config_text(R"("intermediate_size":7)"));
  EXPECT_TRUE(refuses("[6, 4], but config.json calls for [7, 4]", [&] { open(folder.path()); }));
}

TEST(Folder, RefusesMissingFiles) {
  const TemporaryFolder folder;
  const auto open_it = [&] { open(folder.path()); };
  EXPECT_TRUE(refuses("does not exist", [&] { open(folder.path() / "absent"); }));
  EXPECT_TRUE(refuses("no config.json", open_it));
  folder.write("config.json", config_text());
  EXPECT_TRUE(refuses("neither model.safetensors", open_it));
  folder.write("model.safetensors.index.json", R"({"weight_map":{"t":"second.safetensors"}})");
  EXPECT_TRUE(refuses("second.safetensors", open_it));
  folder.write("model.safetensors.index.json", R"({"weight_map":{"t":"../other.safetensors"}})");
  EXPECT_TRUE(refuses("outside the model's folder", open_it));
}

TEST(TextFiles, TakeEachFormInItsOrderOfPrecedence) {
  const TemporaryFolder folder;
  write_model(folder);
  const auto text = [&] { return open(folder.path())->text(); };
  EXPECT_FALSE(text().chat_template);
  EXPECT_FALSE(text().sampling.temperature);

  folder.write("tokenizer_config.json", R"({"bos_token":{"content":"<s>"},"eos_token":"</s>",
    "chat_template":[{"name":"rag","template":"a"},{"name":"default","template":"b"}]})");
  EXPECT_EQ(text().chat_template, "b");
  EXPECT_EQ(text().bos_token, "<s>");
  EXPECT_EQ(text().eos_token, "</s>");
  folder.write("chat_template.json", R"({"chat_template":"c"})");
  EXPECT_EQ(text().chat_template, "c");
  folder.write("chat_template.jinja", "d");
  EXPECT_EQ(text().chat_template, "d");

  folder.write("config.json", config_text(R"("eos_token_id":2)"));
  folder.write("generation_config.json",
               R"({"eos_token_id":[5,2,99],"temperature":0.5,"top_k":20})");
  EXPECT_EQ(text().end_tokens, (std::vector<Token>{2, 5}));
  EXPECT_EQ(text().sampling.temperature, 0.5F);
  EXPECT_EQ(text().sampling.top_k, 20);
  folder.write("generation_config.json", R"({"do_sample":false,"temperature":0.5})");
  EXPECT_EQ(text().sampling.temperature, 0.0F);
}

TEST(Random, ShapesHaveThePublishedParameterCounts) {
  const std::pair<const char*, std::uint64_t> cases[] = {
      {"Qwen3.5-0.8B", 752'393'024},
      {"qwen3.5-2b", 1'881'825'088},
      {"qwen3.5-4b", 4'205'751'296},
      {"qwen3.5-9b", 8'953'803'264},
      {"qwen3.8-27b", 26'895'998'464},
      {"qwen3.6-35b-a3b", 34'660'610'688},
      {"qwen3.5-122b-a10b", 122'111'526'912},
      {"qwen3.5-397b-a17b", 396'346'350'336},
      {"qwen3-0.6b", 596'049'920},
      {"qwen3-30b-a3b", 30'532'122'624},
      {"smollm2-135m", 134'515'008},
      {"smollm2-360m", 361'821'120},
  };
  for (const auto& [shape, count] : cases) {
    EXPECT_EQ(count_parameters(make_random(shape)->config()), count) << shape;
  }
  EXPECT_TRUE(refuses("qwen3.5-0.8b, qwen3.5-2b", [] { make_random("huge"); }));
}

TEST(Random, MatricesAreExactInBf16AndKeepTheirInputsSize) {
  const auto model = make_random("tiny-moe");
  for_each_tensor(model->config(), [&](const TensorSpec& spec) {
    if (!spec.is_matrix()) return;
    const std::vector<float> values = read_all(*model->matrix(spec.name));
    double energy = 0;
    for (const float value : values) {
      ASSERT_EQ(to_float(round_to<BF16>(value)), value);
      energy += value * value;
    }
    EXPECT_NEAR(std::log2(energy / spec.rows), 0, 1.3) << spec.name;

    std::vector<float> last(spec.columns);
    model->matrix(spec.name)->read(spec.rows - 1, last);
    EXPECT_TRUE(std::equal(last.rbegin(), last.rend(), values.rbegin())) << spec.name;
  });
  EXPECT_NE(model->vector("layers.0.input_layernorm"), model->vector("layers.1.input_layernorm"));
  for (const float decay : model->vector("layers.0.linear_attn.decay")) EXPECT_LT(decay, 0);
}

}  // namespace
}  // namespace weir::checkpoint
