// The parts-based features of a face: a DCT of each block of the image (thesis 5.3.3).
#pragma once

#include "base/view.hpp"

namespace sameid {

struct BlockTransform {
  Matrix<const float> basis;            // (frequencies, block side): rows of the DCT matrix
  std::span<const Index> down, across;  // each coefficient's two frequencies, never both 0
  Index step;                           // pixels from one block to the next

  Index side() const { return basis.columns; }
  Index blocks_along(Index pixels) const { return (pixels - side()) / step + 1; }
};

// `out` is (blocks in row order, coefficients). Each block is standardised before its transform,
// and each coefficient over the blocks after it. What does not vary gives zeros.
void dct_blocks(Matrix<const float> image, const BlockTransform& transform, Matrix<float> out);

}  // namespace sameid
