#include "model/vision_weights.h"

#include "base/format.h"
#include "checkpoint/catalogue.h"
#include "model/precision.h"
#include "weights/computed_source.h"

namespace weir::model {
namespace {

using checkpoint::ModuleSpec;

ops::WeightFormat module_format(const std::string& name, const MatrixSource& source, Quant quant) {
  // Pixels stay in f32. With one 8-bit scale, a page's white would drown its faint print.
  if (name == "patch_embed.proj") return ops::WeightFormat::exact;
  return weight_format({.role = checkpoint::Role::projection}, source, vision_quant(quant));
}

}  // namespace

bool VisionWeights::load_next(const checkpoint::Vision& vision, ops::Device& device, Quant quant) {
  const auto norm = [&](const std::string& name) {
    return LayerNorm{device.adopt<float>(checkpoint::read_all(*vision[name].weights)),
                     device.adopt<float>(checkpoint::read_all(*vision[name].bias))};
  };
  // One of `parts` equal runs of the module's rows.
  const auto linear = [&](const std::string& name, int part = 0, int parts = 1) {
    const MatrixSource& whole = *vision[name].weights;
    const int rows = whole.rows() / parts;
    const auto source = std::make_shared<ComputedSource>(
        rows, whole.columns(), whole.exact_type(),
        [&](int first_row, std::span<float> out) { whole.read(part * rows + first_row, out); });
    const std::vector<float> bias = checkpoint::read_all(*vision[name].bias);
    return Linear{device.pack(*source, module_format(name, *source, quant)),
                  device.adopt<float>(std::span(bias).subspan(part * rows, rows))};
  };

  if (!patch_embed.weights) {
    pos_embed = checkpoint::read_all(*vision["pos_embed"].weights);
    patch_embed = linear("patch_embed.proj");
  } else if (std::ssize(blocks) < vision.config().depth) {
    const std::string at = concat("blocks.", blocks.size(), '.');
    const std::string qkv = at + "attn.qkv";
    blocks.push_back({norm(at + "norm1"), linear(qkv, 0, 3), linear(qkv, 1, 3), linear(qkv, 2, 3),
                      linear(at + "attn.proj"), norm(at + "norm2"), linear(at + "mlp.linear_fc1"),
                      linear(at + "mlp.linear_fc2")});
  } else if (const std::size_t plane = mergers.size(); plane <= vision.config().deepstack.size()) {
    const std::string at =
        plane == 0 ? "merger." : concat("deepstack_merger_list.", plane - 1, '.');
    mergers.push_back({norm(at + "norm"), linear(at + "linear_fc1"), linear(at + "linear_fc2")});
  } else {
    return false;
  }
  return true;
}

VisionFootprint::VisionFootprint(const checkpoint::Vision& vision, const ops::Device& device,
                                 Quant quant) {
  checkpoint::for_each_module(vision.config(), [&](const ModuleSpec& spec) {
    const MatrixSource& source = *vision[spec.name].weights;
    bytes += sizeof(float) * spec.bias_size();
    if (spec.kind != ModuleSpec::Kind::linear) {
      bytes += sizeof(float) * source.size();
      return;
    }
    ops::Placement placement = device.place(source, module_format(spec.name, source, quant));
    bytes += placement.bytes;
    matrices.push_back({.name = "visual." + spec.name,
                        .rows = spec.rows,
                        .columns = spec.columns,
                        .stored_type = std::string(source.stored_type()),
                        .type = std::move(placement.type),
                        .kernel = std::move(placement.kernel),
                        .bytes = placement.bytes,
                        .tuned = placement.tuned});
  });
}

}  // namespace weir::model
