#pragma once

#include <vector>

#include "checkpoint/vision.h"
#include "weir/image.h"

namespace weir::model {

/// Works out on the host what the vision encoder reads of each patch of an image. Patches are
/// numbered token by token, and in reading order within a token and between them.
class Patches {
 public:
  /// `table` is the learned positions. It and the image must outlive this.
  Patches(const checkpoint::VisionConfig& config, const std::vector<float>& table,
          const Image& image);

  int count() const { return rows_ * columns_; }

  /// [channel][y][x], normalised.
  void pixels(int patch, float* out) const;

  /// [width]: the table, stretched bilinearly over the image so that their corners meet.
  void position(int patch, float* out) const;

  /// [head size]: the cosines and then the sines, each for the row's angles and then the column's.
  void rotation(int patch, float* out) const;

 private:
  struct Place {
    int row;
    int column;
  };

  Place place(int patch) const;

  const checkpoint::VisionConfig& config_;
  const std::vector<float>& table_;
  const Image& image_;
  int rows_;
  int columns_;
  int frequencies_;             ///< On each axis.
  std::vector<float> levels_;   ///< [channel][sample]
  std::vector<float> cosines_;  ///< [row or column][frequency]
  std::vector<float> sines_;
};

}  // namespace weir::model
