#include "plda/scatter.hpp"

#include <cmath>

#include "base/simd.hpp"

namespace sameid {

template <class T>
void add_scatter(Workers& workers, Matrix<const T> rows, std::span<const double> pivot,
                 std::span<const Index> classes, std::span<const double> weights,
                 const ScatterSums& out) {
  constexpr Index kDepth = 128, kChunk = 32 * kDepth;
  const Index width = rows.columns, stride = (ceil_div(width, 8) | 1) * 8;
  const Index chunks = ceil_div(rows.rows, kChunk);
  const auto weight_of = [&](Index row) { return weights.empty() ? 1 : weights[row]; };
  const auto add_to_class = [&](Index row) {
    const T* __restrict source = rows[row];
    double* __restrict sums = out.class_sums[classes[row]];
    const double weight = weight_of(row);
    for (Index d = 0; d < width; ++d) sums[d] += weight * (source[d] - pivot[d]);
  };

  workers.run(
      chunks,
      [&] { return std::pair(Buffer<double>(kDepth * stride), Buffer<double>(width * stride)); },
      [&](Index task, auto& scratch) {
        const Range chunk = block_of(task, kChunk, rows.rows);
        const Matrix<double> upper = scratch.second.matrix(width, stride);
        scratch.first.zero();
        scratch.second.zero();
        for_each_block(chunk, kDepth, [&](Range part) {
          workers.check();
          const Matrix<double> block = scratch.first.matrix(part.size(), stride);
          for (Index i = 0; i < part.size(); ++i) {
            const T* __restrict source = rows[part.begin + i];
            double* __restrict target = block[i];
            const double root = std::sqrt(weight_of(part.begin + i));
            for (Index d = 0; d < width; ++d) target[d] = root * (source[d] - pivot[d]);
          }
          for_each_block({0, width}, kPanelWidth<double>, [&](Range columns) {
            const Range above{0, columns.end};
            Product<double>::multiply(Left<double>::transpose_of(block.column_range(above)),
                                      Panels<double>::in_place(block.column_range(columns)),
                                      upper.row_range(above).column_range(columns), Write::kAdd);
          });
        });
        workers.in_order(task, [&] {
          for (Index i = 0; i < width; ++i)
            add_scaled(out.products[i] + i, 1.0, upper[i] + i, width - i);
          for (Index row = chunk.begin; row < chunk.end; ++row) add_to_class(row);
        });
      });
  for (Index i = 0; i < width; ++i)
    for (Index j = 0; j < i; ++j) out.products[i][j] = out.products[j][i];
}

template void add_scatter(Workers&, Matrix<const float>, std::span<const double>,
                          std::span<const Index>, std::span<const double>, const ScatterSums&);
template void add_scatter(Workers&, Matrix<const double>, std::span<const double>,
                          std::span<const Index>, std::span<const double>, const ScatterSums&);

}  // namespace sameid
