// The delta rule and attention: against an f64 oracle, with equal bits on every instruction set.

#include <numeric>

#include "cpu/on_every_device.h"

namespace weir::cpu {
namespace {

using test::rows_of;
using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Memory full of NaNs, as a page or a slot that another sequence has left might be.
std::vector<std::byte> dirty(std::size_t bytes) { return std::vector(bytes, std::byte{0xFF}); }

class DeltaCase {
 public:
  DeltaCase(ops::DeltaShape shape, int tokens) : shape_(shape), tokens_(tokens) {
    for (float& rate : decay_) rate = -std::exp(rate);
  }

  Vector oracle() const {
    const int keys = shape_.key_size;
    const int size = shape_.value_size;
    Vector out(tokens_ * shape_.value_width());
    for (int head = 0; head < shape_.value_heads; ++head) {
      const int key_head = shape_.tiled_heads ? head % shape_.key_heads
                                              : head * shape_.key_heads / shape_.value_heads;
      std::vector<Vector> state(size, Vector(keys));  // By column.
      for (int t = 0; t < tokens_; ++t) {
        const Vector q = unit(convolved(t, key_head * keys, keys), 1 / std::sqrt(keys));
        const Vector k = unit(convolved(t, (shape_.key_heads + key_head) * keys, keys), 1);
        Vector v = convolved(t, 2 * shape_.key_heads * keys + head * size, size);
        const int at = t * shape_.value_heads + head;
        const double g =
            std::exp(decay_[head] * std::log1p(std::exp(double{a_[at]} + dt_bias_[head])));
        for (int j = 0; j < size; ++j) {
          for (double& s : state[j]) s *= g;
          const double u = test::sigmoid(b_[at]) * (v[j] - dot(state[j], k));
          for (int i = 0; i < keys; ++i) state[j][i] += k[i] * u;
          v[j] = dot(state[j], q);
        }
        v = test::normalised(v, {norm_.data(), 1e-6F});
        for (int j = 0; j < size; ++j) out[at * size + j] = v[j] * test::silu(z_[at * size + j]);
      }
    }
    return out;
  }

  /// Runs the tokens in these segments, one batch each.
  /// The `folded` one, if any, is run with no output.
  std::vector<float> run(ops::Device& device, const std::vector<ops::Segment>& segments,
                         const ops::Segment* folded = nullptr) {
    std::vector<std::byte> states = dirty(2 * device.state_bytes(shape_));
    std::vector<float> out(z_.size());
    const ops::GatedDelta op{shape_,
                             rows_of(qkv_, tokens_),
                             rows_of(z_, tokens_),
                             rows_of(a_, tokens_),
                             rows_of(b_, tokens_),
                             conv_.data(),
                             decay_.data(),
                             dt_bias_.data(),
                             {norm_.data(), 1e-6F},
                             {states.data(), device.state_bytes(shape_)},
                             rows_of(out, tokens_)};
    ops::GatedDelta fold = op;
    fold.z = fold.out = {};
    for (const ops::Segment& segment : segments) {
      device.gated_delta({{&segment, 1}}, &segment == folded ? fold : op);
    }
    first_slot.assign(states.data(), states.data() + device.state_bytes(shape_));
    return out;
  }

  std::vector<std::byte> first_slot;  ///< As the last run left it.

 private:
  Vector convolved(int token, int first, int count) const {
    Vector out(count);
    for (int i = 0; i < count; ++i) {
      for (int tap = std::max(0, 3 - token); tap < 4; ++tap) {
        out[i] += double{conv_[tap * shape_.channels() + first + i]} *
                  qkv_[(token - 3 + tap) * shape_.channels() + first + i];
      }
      out[i] = test::silu(out[i]);
    }
    return out;
  }

  static Vector unit(Vector x, double length) {
    const double factor = length / std::sqrt(dot(x, x) + 1e-6);
    for (double& value : x) value *= factor;
    return x;
  }

  ops::DeltaShape shape_;
  int tokens_;
  test::Random random_{5};
  std::vector<float> qkv_ = random_.normals(tokens_ * shape_.channels());
  std::vector<float> z_ = random_.normals(tokens_ * shape_.value_width());
  std::vector<float> a_ = random_.normals(tokens_ * shape_.value_heads, 2);
  std::vector<float> b_ = random_.normals(a_.size());
  std::vector<float> conv_ = random_.normals(4 * shape_.channels(), 0.5F);
  std::vector<float> decay_ = random_.normals(shape_.value_heads);
  std::vector<float> dt_bias_ = random_.normals(shape_.value_heads);
  std::vector<float> norm_ = random_.normals(shape_.value_size);
};

TEST(GatedDelta, MatchesTheOracleHoweverItIsCut) {
  for (const ops::DeltaShape shape :
       {ops::DeltaShape{1, 1, 128, 128}, {2, 4, 16, 32}, {2, 6, 10, 40}, {2, 6, 24, 8, true}}) {
    DeltaCase mixer(shape, 70);
    const std::vector<float> whole = test::on_every_device([&](ops::Device& device) {
      std::vector<float> out = mixer.run(device, {{.rows = 70, .state_to = 0}});
      EXPECT_TRUE(test::same_bits(
          out, mixer.run(device, {{.rows = 1, .state_to = 0},
                                  {.first_row = 1, .rows = 1, .state_from = 0, .state_to = 1},
                                  {.first_row = 2, .rows = 2, .state_from = 1, .state_to = 1},
                                  {.first_row = 4, .rows = 66, .state_from = 1, .state_to = 1}})));
      return out;
    });
    EXPECT_LT(test::relative_error(whole, mixer.oracle()), 2e-6);
  }
}

TEST(GatedDelta, ASlotsBytesDependOnItsTokensAlone) {
  DeltaCase mixer({2, 4, 16, 32}, 45);
  test::Random random(8);
  test::on_every_device([&](ops::Device& device) {
    std::vector<float> out = mixer.run(device, {{.rows = 45, .state_to = 0}});
    const std::vector<std::byte> whole = mixer.first_slot;
    for (int trial = 0; trial < 10; ++trial) {
      std::vector<ops::Segment> segments;
      for (int first = 0, slot = ops::no_slot; first < 45; first += segments.back().rows) {
        const int rows = std::min(random.between(1, 1 + trial), 45 - first);
        const int from = std::exchange(slot, first + rows == 45 ? 0 : random.between(0, 1));
        segments.push_back(
            {.first_row = first, .rows = rows, .state_from = from, .state_to = slot});
      }
      EXPECT_TRUE(test::same_bits(out, mixer.run(device, segments)));
      EXPECT_TRUE(mixer.first_slot == whole);
    }
    return out;
  });
}

TEST(GatedDelta, WritesItsStateOnceInABlockOfTokens) {
  DeltaCase mixer({1, 1, 128, 128}, 3 * delta_block);
  const auto device = make_device(kernels_for(Isa::automatic), 1);
  std::vector<std::byte> before(sizeof(float) * 128 * 128);
  for (int tokens = 1; tokens <= 3 * delta_block; ++tokens) {
    mixer.run(*device, {{.rows = tokens, .state_to = 0}});
    mixer.first_slot.resize(before.size());
    EXPECT_EQ(std::exchange(before, mixer.first_slot) != mixer.first_slot,
              tokens % delta_block == 0);
  }
}

TEST(GatedDelta, LeavesItsSourceAloneUnlessItCommitsThere) {
  DeltaCase mixer({2, 4, 16, 32}, 50);
  test::on_every_device([&](ops::Device& device) {
    const ops::Segment start{.rows = 10, .state_to = 0};
    const ops::Segment uncommitted{.first_row = 10, .rows = 40, .state_from = 0};
    const ops::Segment forked{.first_row = 10, .rows = 40, .state_from = 0, .state_to = 1};
    std::vector<float> out = mixer.run(device, {{.rows = 50}});
    EXPECT_TRUE(test::same_bits(out, mixer.run(device, {start, uncommitted, forked, uncommitted})));
    return out;
  });
}

TEST(GatedDelta, FoldsInRowsThatWereNotCommitted) {
  DeltaCase mixer({2, 4, 16, 32}, 20);
  test::on_every_device([&](ops::Device& device) {
    std::vector<float> out = mixer.run(device, {{.rows = 20}});
    for (int kept = 1; kept <= 5; ++kept) {
      const std::vector<ops::Segment> segments = {
          {.rows = 10, .state_to = 0},
          {.first_row = 10, .rows = 5, .state_from = 0},
          {.first_row = 10, .rows = kept, .state_from = 0, .state_to = 0},
          {.first_row = 10 + kept, .rows = 10 - kept, .state_from = 0}};
      EXPECT_TRUE(test::same_bits(out, mixer.run(device, segments, &segments[2])));
    }
    return out;
  });
}

class AttentionCase {
 public:
  AttentionCase(ops::AttentionShape shape, int angles, int tokens)
      : shape_(shape), angles_(angles), tokens_(tokens) {
    for (int i = 0; i < tokens * angles; ++i) {
      const float angle = random_.normal(3);
      rotations_[i / angles * 2 * angles + i % angles] = std::cos(angle);
      rotations_[i / angles * 2 * angles + i % angles + angles] = std::sin(angle);
    }
  }

  int first_position = 0;
  int window = 0;

  Vector oracle(bool causal) const {
    const int size = shape_.head_size;
    const int stride = size * (shape_.gated ? 2 : 1);
    Vector out(tokens_ * shape_.heads * size);
    for (int head = 0; head < shape_.heads; ++head) {
      const int kv_head = head * shape_.kv_heads / shape_.heads;
      std::vector<Vector> keys(tokens_);
      for (int t = 0; t < tokens_; ++t)
        keys[t] = turned(&k_[(t * shape_.kv_heads + kv_head) * size], t);
      for (int t = first_position; t < tokens_; ++t) {
        const float* projected = &q_[(t * shape_.heads + head) * stride];
        const Vector q = turned(projected, t);
        double* o = &out[(t * shape_.heads + head) * size];
        double total = 0;
        const int from = std::max(first_position, window > 0 ? t - window + 1 : 0);
        for (int p = from; p < (causal ? t + 1 : tokens_); ++p) {
          const double weight = std::exp(dot(q, keys[p]) / std::sqrt(size));
          total += weight;
          for (int d = 0; d < size; ++d)
            o[d] += weight * v_[(p * shape_.kv_heads + kv_head) * size + d];
        }
        for (int d = 0; d < size; ++d)
          o[d] *= (shape_.gated ? test::sigmoid(projected[size + d]) : 1) / total;
      }
    }
    return out;
  }

  /// Runs the tokens in chunks that end at these positions, on pages in reverse order.
  std::vector<float> run(ops::Device& device, const std::vector<int>& ends, bool causal = true) {
    std::vector<std::int32_t> pages(tokens_ / ops::page_size + 1);
    std::iota(pages.rbegin(), pages.rend(), 0);
    std::vector<std::byte> memory = dirty(pages.size() * device.page_bytes(shape_));
    std::vector<float> out(tokens_ * shape_.heads * shape_.head_size);
    int first = 0;
    for (const int end : ends) {
      const auto part = [&](std::vector<float>& all) {
        const ops::Rows rows = rows_of(all, tokens_);
        return ops::Rows{rows[first], end - first, rows.width};
      };
      const int hidden = std::max(first_position - first, 0);
      const ops::Segment segment{.rows = end - first,
                                 .position = first,
                                 .causal = causal,
                                 .outputs = end - first - hidden};
      const auto queries = [&](std::vector<float>& all) {
        return ops::Rows{part(all)[hidden], segment.outputs, part(all).width};
      };
      device.attend({{&segment, 1}, &segment, pages.data()},
                    {shape_,
                     queries(q_),
                     part(k_),
                     part(v_),
                     norm(),
                     norm(),
                     part(rotations_),
                     {memory.data(), device.page_bytes(shape_)},
                     queries(out),
                     hidden > 0,
                     first_position,
                     window});
      first = end;
    }
    return out;
  }

 private:
  ops::Norm norm() const { return {shape_.gated ? norm_.data() : nullptr, 1e-6F}; }

  Vector turned(const float* head, int token) const {
    Vector x = test::normalised({head, head + shape_.head_size}, norm());
    for (int i = 0; i < angles_; ++i) {
      const double cos = rotations_[token * 2 * angles_ + i];
      const double sin = rotations_[token * 2 * angles_ + angles_ + i];
      std::tie(x[i], x[i + angles_]) =
          std::pair(x[i] * cos - x[i + angles_] * sin, x[i + angles_] * cos + x[i] * sin);
    }
    return x;
  }

  ops::AttentionShape shape_;
  int angles_;
  int tokens_;
  test::Random random_{6};
  std::vector<float> q_ =
      random_.normals(tokens_ * shape_.heads * shape_.head_size * (shape_.gated ? 2 : 1), 2);
  std::vector<float> k_ = random_.normals(tokens_ * shape_.kv_heads * shape_.head_size);
  std::vector<float> v_ = random_.normals(k_.size());
  std::vector<float> norm_ = random_.normals(shape_.head_size);
  std::vector<float> rotations_ = std::vector<float>(tokens_ * 2 * angles_);
};

TEST(Attention, MatchesTheOracleHoweverItIsCut) {
  using ops::KvType;
  struct Case {
    ops::AttentionShape shape;
    int angles;
    std::vector<int> ends;
  };
  for (const Case& c :
       {Case{{8, 2, 256, true, KvType::f16}, 32, {1, 3, 63, 64, 65, 70}},
        {{6, 1, 24, true, KvType::f32}, 3, {2, 60, 130, 131}},
        {{3, 3, 64, false, KvType::f32}, 32, {17, 128, 129}},
        {{4, 2, 128, true, KvType::q8}, 16, {1, 63, 64, 65, 70}},
        {{2, 2, 72, false, KvType::q8}, 36, {5, 66}},
        {{2, 1, 24, false, KvType::q8}, 3, {2, 511, 513, 514, 520}},
        {{2, 1, 16, false, KvType::f16}, 8, {511, 512, 513, 1020, 1030, 1031, 1100}}}) {
    AttentionCase mixer(c.shape, c.angles, c.ends.back());
    const std::vector<float> whole = test::on_every_device([&](ops::Device& device) {
      std::vector<float> out = mixer.run(device, {c.ends.back()});
      EXPECT_TRUE(test::same_bits(out, mixer.run(device, c.ends)));
      return out;
    });
    // An f16 has 11 bits. A code has 8, for a range of about three deviations either way.
    EXPECT_LT(test::relative_error(whole, mixer.oracle(true)),
              c.shape.kv_type == KvType::q8    ? 2.5e-2
              : c.shape.kv_type == KvType::f16 ? 1e-3
                                               : 2e-6);
  }
}

TEST(Attention, SeesNothingBeforeItsWindowOrItsFirstPosition) {
  using enum ops::KvType;
  for (const auto& [first_position, window, type] :
       {std::tuple(1, 0, f32), {0, 5, f32}, {0, 64, f32}, {3, 530, f32}, {1, 70, q8}}) {
    AttentionCase mixer({2, 1, 16, false, type}, 8, 1100);
    mixer.first_position = first_position;
    mixer.window = window;
    const std::vector<float> whole = test::on_every_device([&](ops::Device& device) {
      std::vector<float> out = mixer.run(device, {1100});
      EXPECT_TRUE(test::same_bits(out, mixer.run(device, {1, 70, 512, 520, 1035, 1048, 1100})));
      return out;
    });
    EXPECT_LT(test::relative_error(whole, mixer.oracle(true)), type == q8 ? 2.5e-2 : 2e-6)
        << window;
  }
}

TEST(BlockConvolution, MatchesItsFormula) {
  constexpr int rows = 8, block = 4, width = 12, taps = 3, group = 4, first_gain = 2;
  test::Random random(7);
  std::vector<float> x = random.normals(rows * width);
  std::vector<float> gains = random.normals(rows * (first_gain + taps * width / group));
  const std::vector<float> base = random.normals(taps * width);
  const std::vector<float> residual = random.normals(x.size());
  Vector oracle(residual.begin(), residual.end());
  for (int i = 0; i < rows * width; ++i) {
    for (int tap = 0, row = i / width; tap < taps && (row - tap + block) / block > row / block;
         ++tap) {
      const float gain = rows_of(gains, rows)[row][first_gain + (tap * width + i % width) / group];
      oracle[i] += (double{base[tap * width + i % width]} + gain) * x[i - tap * width];
    }
  }
  const std::vector<float> result = test::on_every_device([&](ops::Device& device) {
    std::vector<float> out = residual;
    device.convolve({rows_of(x, rows), block, taps, group, base.data(), rows_of(gains, rows),
                     first_gain, rows_of(out, rows), true});
    return out;
  });
  EXPECT_LT(test::relative_error(result, oracle), 1e-6);
}

TEST(Attention, SeesTheWholeSegmentWhenItIsNotCausal) {
  AttentionCase mixer({4, 2, 32, true, ops::KvType::f32}, 4, 100);
  const std::vector<float> result =
      test::on_every_device([&](ops::Device& device) { return mixer.run(device, {100}, false); });
  EXPECT_LT(test::relative_error(result, mixer.oracle(false)), 2e-6);
}

}  // namespace
}  // namespace weir::cpu
