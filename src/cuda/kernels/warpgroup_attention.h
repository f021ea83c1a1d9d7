// Attention in prefill on sm_90. Four warps take turns to bring a page's keys or values. Two
// warpgroups have 64 queries each, so that one multiplies while the other weighs its scores.
#pragma once

#include "cuda/kernels/attention.h"
#include "cuda/kernels/ring.h"

namespace weir::cuda::kernels {

template <int Size>
class WarpgroupAttention {
 public:
  WEIR_DEVICE explicit WarpgroupAttention(const AttentionArgs& args)
      : args_(args),
        task_(args),
        shared_(shared_memory<Shared>()),
        ring_(shared_.ring, Shared::slots) {}

  WEIR_DEVICE void compute() {
    first_ = task_.window(args_.op, 0).first;
    end_ = task_.window(args_.op, warpgroup_queries - 1).end;
    ring_.start(multiplying_warps);
    await_inputs();
    for (int i = thread_index(); i < warpgroup_queries * row_pieces;
         i += warpgroup_warps * warp_size) {
      const int query = i / row_pieces;
      copy_async(piece_in(shared_.queries[query / 64], query % 64, i % row_pieces),
                 task_.query_in(args_, query, Size) + i % row_pieces * 8);
    }
    await_copies();
    publish_lines();
    sync_block();
    const int warp = uniform(warp_index());
    if (warp >= multiplying_warps) {
      give_up_registers<56>();
      bring_pages(warp - multiplying_warps);
    } else {
      take_registers<224>();
      attend(shared_.queries[warp / 4]);
    }
  }

 private:
  using Shared = WarpgroupAttentionShared<Size>;

  static_assert(ops::page_size == 64);
  static constexpr int row_pieces = Size / 8;

  static WEIR_DEVICE Words<4>* piece_in(HeadLines<Size>& lines, int row, int piece) {
    return as<Words<4>>(lines[piece >> 3][row]) + ((piece ^ row) & 7);
  }

  WEIR_DEVICE int first_page() const { return first_ / ops::page_size * ops::page_size; }

  /// Positions that no query sees become zeros, since they may hold anything.
  WEIR_DEVICE void bring(HeadLines<Size>& to, int at, int part) const {
    constexpr int pass_rows = warp_size / row_pieces;
    constexpr int run = 8 / pass_rows;  // Of passes, after which the swizzle repeats.
    const PageHead page(args_, task_.segment, at, task_.kv_head);
    const int top = lane_index() / row_pieces;
    const int piece = lane_index() % row_pieces;
    const auto is_seen = [&](int row) { return at + row >= first_ && at + row < end_; };
#pragma unroll 1
    for (int first = 0; first < ops::page_size; first += 8) {
      const auto row = [&](int i) { return first + i * pass_rows + top; };
      if (args_.op.shape.kv_type == ops::KvType::f16) {
#pragma unroll
        for (int i = 0; i < run; ++i) {
          copy_async(piece_in(to, row(i), piece),
                     page.row<Half>(part, Size) + row(i) * Size + 8 * piece, is_seen(row(i)));
        }
        continue;
      }
      QuantisedEight pieces[run];
#pragma unroll
      for (int i = 0; i < run; ++i) pieces[i] = {page.later(row(i)), part, Size, 8 * piece};
#pragma unroll
      for (int i = 0; i < run; ++i) *piece_in(to, row(i), piece) = pieces[i].widen(is_seen(row(i)));
    }
    await_copies();
    publish_lines();
    sync_warp();
  }

  WEIR_DEVICE void bring_pages(int member) {
    constexpr int members = warpgroup_warps - multiplying_warps;
    for (int i = 0; i < member; ++i) ring_.pass();
#pragma unroll 1
    for (int at = first_page() + member / 2 * ops::page_size; at < end_;
         at += members / 2 * ops::page_size) {
      ring_.give([&](int slot, Barrier& barrier) {
        bring(shared_.pages[slot], at, member % 2);
        if (lane_index() == 0) arrive(barrier);
      });
      for (int i = 1; i < members; ++i) ring_.pass();
    }
  }

  WEIR_DEVICE void attend(const HeadLines<Size>& queries) {
    const VisibleRange windows[] = {task_.window(args_.op, own_query(0)),
                                    task_.window(args_.op, own_query(1))};
    RunningSoftmax<Size> softmax;
    float scores[8][4] = {};
#pragma unroll 1
    for (int at = first_page(); at < end_; at += ops::page_size) {
      const int keys = ring_.take();
      start_scores<Size>(scores, queries, shared_.pages[keys]);
      await_product(scores);
      ring_.release(keys);
      softmax.weigh(scores, {windows[0].first - at, windows[1].first - at},
                    {windows[0].end - at, windows[1].end - at});
      Words<4> weights[4];
#pragma unroll
      for (int step = 0; step < 4; ++step)
        weights[step] = as_left(scores[2 * step], scores[2 * step + 1]);
      const int values = ring_.take();
      start_values(softmax.out, weights, shared_.pages[values]);
      await_product(softmax.out);
      ring_.release(values);
    }
    write_results(args_, softmax);
  }

  const AttentionArgs& args_;
  const AttentionTask task_;
  Shared& shared_;
  Ring ring_;
  int first_ = 0;
  int end_ = 0;
};

template <int Size>
WEIR_DEVICE void warpgroup_attention(const AttentionArgs& args) {
  WarpgroupAttention<Size>(args).compute();
}

}  // namespace weir::cuda::kernels
