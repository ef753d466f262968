#include "features/blocks.hpp"

#include <cmath>
#include <vector>

#include "base/product.hpp"
#include "base/simd.hpp"

namespace sameid {
namespace {

using Floats = Vec<float>;
constexpr Index kWidth = kLanes<float>;
// Below this share of the image's mean square, a block's variance is only rounding.
constexpr double kFlat = 1e-10;

// 1 / deviation of each block, or 0 for a flat one, in rows of `stride`.
std::vector<float> block_scales(Matrix<const float> image, const BlockTransform& transform,
                                Index stride) {
  // Integral images, in double because the variance is a difference of their sums.
  const Index width = image.columns + 1, side = transform.side();
  std::vector<double> sums((image.rows + 1) * width), squares(sums.size());
  for (Index y = 0; y < image.rows; ++y) {
    double sum = 0, square = 0;
    for (Index x = 0, at = (y + 1) * width + 1; x < image.columns; ++x, ++at) {
      const double pixel = image[y][x];
      sums[at] = sums[at - width] + (sum += pixel);
      squares[at] = squares[at - width] + (square += pixel * pixel);
    }
  }
  const double floor = kFlat * squares.back() / (image.rows * image.columns);
  const double share = 1.0 / (side * side);
  const Index rows = transform.blocks_along(image.rows);
  const Index columns = transform.blocks_along(image.columns);
  std::vector<float> scales(rows * stride);
  for (Index row = 0; row < rows; ++row)
    for (Index column = 0; column < columns; ++column) {
      const Index top = (row * width + column) * transform.step, bottom = top + side * width;
      const auto mean_of = [&](const std::vector<double>& integral) {
        return share *
               (integral[bottom + side] - integral[bottom] - integral[top + side] + integral[top]);
      };
      const double mean = mean_of(sums), variance = mean_of(squares) - mean * mean;
      scales[row * stride + column] = variance > floor ? 1 / std::sqrt(float(variance)) : 0;
    }
  return scales;
}

// Entry (u, y * stride + b) is the frequency u of image row y within the b-th column of blocks.
Buffer<float> transform_rows(Matrix<const float> image, const BlockTransform& transform,
                             Index stride) {
  const Index side = transform.side(), size = image.rows * stride;
  const Index columns = transform.blocks_along(image.columns);
  Buffer<float> shifted(side * stride), result(transform.basis.rows * size);
  shifted.zero();
  for (Index y = 0; y < image.rows; ++y) {
    for (Index i = 0; i < side; ++i)
      if (transform.step == 1)
        std::copy_n(image[y] + i, columns, &shifted[i * stride]);
      else
        for (Index b = 0; b < columns; ++b)
          shifted[i * stride + b] = image[y][b * transform.step + i];
    Product<float>::multiply(transform.basis, Panels<float>::in_place(shifted.matrix(side, stride)),
                             {&result[y * stride], transform.basis.rows, stride, size});
  }
  return result;
}

// To zero mean and unit variance. The values are followed by a vector of zeros.
void standardise(float* values, Index count) {
  Floats sum{}, square{};
  for (Index i = 0; i < count; i += kWidth) sum += load(values + i);
  const float mean = lane_sum(sum) / count;
  std::fill_n(values + count, kWidth, mean);
  for (Index i = 0; i < count; i += kWidth) {
    const Floats deviation = load(values + i) - mean;
    square = multiply_add(deviation, deviation, square);
  }
  const float variance = lane_sum(square) / count;
  const float scale = variance > 1e-8f ? 1 / std::sqrt(variance) : 0;
  for (Index i = 0; i < count; i += kWidth) store(values + i, (load(values + i) - mean) * scale);
}

}  // namespace

void dct_blocks(Matrix<const float> image, const BlockTransform& transform, Matrix<float> out) {
  constexpr int kAtOnce = 4;  // vectors of blocks, whose sums do not wait for each other
  const Index rows = transform.blocks_along(image.rows);
  const Index columns = transform.blocks_along(image.columns);
  const Index stride = round_up(columns, kAtOnce * kWidth);
  const std::vector<float> scales = block_scales(image, transform, stride);
  const Buffer<float> by_rows = transform_rows(image, transform, stride);

  // A vector's worth of coefficients at a time, each as a plane with a value for every block.
  const Index plane_size = round_up(out.rows, kWidth) + kAtOnce * kWidth;
  const Buffer<float> planes(kWidth * plane_size);
  for_each_block({0, out.columns}, kWidth, [&](Range coefficients) {
    for (Index k = coefficients.begin; k < coefficients.end; ++k) {
      float* plane = &planes[(k - coefficients.begin) * plane_size];
      const float* weights = transform.basis[transform.down[k]];
      const float* source = &by_rows[transform.across[k] * image.rows * stride];
      // c = sum_j basis[v][j] row_j[u] / deviation. The block's mean shows only in c(0, 0).
      for (Index row = 0; row < rows; ++row)
        for (Index b = 0; b < stride; b += kAtOnce * kWidth) {
          Floats sums[kAtOnce] = {};
          const float* first = source + row * transform.step * stride + b;
          for (Index j = 0; j < transform.side(); ++j)
            for (int v = 0; v < kAtOnce; ++v)
              sums[v] =
                  multiply_add(splat(weights[j]), load(first + j * stride + v * kWidth), sums[v]);
          for (int v = 0; v < kAtOnce; ++v)  // the next row overwrites this one's padding
            store(plane + row * columns + b + v * kWidth,
                  sums[v] * load(&scales[row * stride + b + v * kWidth]));
        }
      std::fill_n(plane + out.rows, kWidth, 0.f);
      standardise(plane, out.rows);
    }
    Product<float>::transpose({planes.data(), coefficients.size(), out.rows, plane_size},
                              out.column_range(coefficients));
  });
}

}  // namespace sameid
