#include "factors/subspace.hpp"

#include "base/simd.hpp"

namespace sameid {
namespace {

using Multiplier = Product<float>;
constexpr Index kPanel = kPanelWidth<float>;

// Calls body(rows, components, scratch) for tiles that cover `rows` x all components.
template <class Body>
void for_each_tile(Workers& workers, const Subspace& subspace, Index rows, Body body) {
  constexpr Index kRows = 192, kComponents = 16;
  const Index across = ceil_div(subspace.components, kComponents);
  workers.run(
      ceil_div(rows, kRows) * across,
      [&] { return Buffer<float>(kRows * subspace.rank + kComponents * subspace.width); },
      [&](Index task, Buffer<float>& scratch) {
        body(block_of(task / across, kRows, rows),
             block_of(task % across, kComponents, subspace.components), scratch.data());
      });
}

}  // namespace

void Items::read(Index item, Range components, float* out) const {
  const Index size = width(), first = components.begin * size;
  if (!offsets) return void(std::copy_n(sums[item] + first, components.size() * size, out));
  const float *count = counts[item], *sum = sums[item] + first, *offset = offsets[item] + first;
  for (Index c = components.begin; c < components.end;
       ++c, out += size, sum += size, offset += size)
    for (Index d = 0; d < size; d += kLanes<float>)
      store_first(out + d,
                  multiply_add(splat(-count[c]), load_first(offset + d, size - d),
                               load_first(sum + d, size - d)),
                  size - d);
}

void Subspace::prepare(Workers& workers, Matrix<const float> loading,
                       std::span<const double> variances) const {
  const Index packed = round_up(packed_size(rank), kPanel);
  workers.run(
      components, [&] { return Buffer<float>(packed + (width + rank) * rank); },
      [&](Index c, Buffer<float>& scratch) {
        const Range features{c * width, (c + 1) * width};
        const Matrix<const float> own = loading.row_range(features);
        const Matrix<float> scaled{scratch.data() + packed, width, rank},
            product{scaled[width], rank, rank};
        for (Index d = 0; d < width; ++d) {
          const float precision = 1 / variances[features.begin + d];
          for (Index r = 0; r < rank; ++r) scaled[d][r] = own[d][r] * precision;
        }
        const Panels<float> right = projector().depth_range(features);
        Multiplier::pack(scaled, right);
        Multiplier::pack_transposed(own, expander(c));
        for_each_block({0, rank}, kPanel, [&](Range columns) {  // the upper triangle alone
          const Range rows{0, columns.end};
          Multiplier::multiply(Left<float>::transpose_of(own.column_range(rows)),
                               right.column_range(columns),
                               product.row_range(rows).column_range(columns));
        });
        for (Index r = 0; r < rank; ++r)
          std::copy_n(product[r] + r, rank - r, &scratch[packed_row(r, rank)]);
        Multiplier::pack(scratch.matrix(1, packed_size(rank)), products().depth_range({c, c + 1}));
      });
}

void Subspace::precisions(Workers& workers, Matrix<const float> counts, Matrix<float> out) const {
  Multiplier::multiply(workers, counts, products(), out);
}

void Subspace::project(Workers& workers, const Items& items, Matrix<float> out) const {
  const Index height =
      std::clamp<Index>(round_up(ceil_div(items.size(), workers.threads()), kTileRows), 24, 258);
  const Index step = std::max<Index>(1, kDepthBlock / width);
  workers.run(
      ceil_div(items.size(), height),
      [&] { return Buffer<float>(items.offsets ? height * step * width : 0); },
      [&](Index task, Buffer<float>& scratch) {
        const Range rows = block_of(task, height, items.size());
        if (!items.offsets)
          return Multiplier::multiply(items.sums.row_range(rows), projector(), out.row_range(rows));
        for_each_block({0, components}, step, [&](Range part) {
          const Matrix<float> sums = scratch.matrix(rows.size(), part.size() * width);
          for (Index i = 0; i < rows.size(); ++i) items.read(rows.begin + i, part, sums[i]);
          Multiplier::multiply(sums,
                               projector().depth_range({part.begin * width, part.end * width}),
                               out.row_range(rows), part.begin ? Write::kAdd : Write::kAssign);
        });
      });
}

void Subspace::expand(Workers& workers, Matrix<const float> factors, Matrix<float> out) const {
  for_each_tile(workers, *this, factors.rows, [&](Range rows, Range part, float*) {
    for (Index c = part.begin; c < part.end; ++c)
      Multiplier::multiply(factors.row_range(rows), expander(c),
                           out.row_range(rows).column_range({c * width, (c + 1) * width}));
  });
}

void Subspace::residuals(Workers& workers, const Items& items, Matrix<const float> factors,
                         std::span<const Index> starts, Matrix<float> out) const {
  for_each_tile(workers, *this, out.rows, [&](Range groups, Range part, float* scratch) {
    const Matrix<float> weighted{scratch, groups.size(), rank};
    float* more = weighted[groups.size()];
    for (Index g = groups.begin; g < groups.end; ++g) {
      float* total = out[g] + part.begin * width;
      items.read(starts[g], part, total);
      for (Index j = starts[g] + 1; j < starts[g + 1]; ++j) {
        items.read(j, part, more);
        add_scaled(total, 1.f, more, part.size() * width);
      }
    }
    // sum_j n_jc T_c w_j = T_c (sum_j n_jc w_j): one product for each group, not for each item
    for (Index c = part.begin; c < part.end; ++c) {
      std::fill_n(weighted.data, groups.size() * rank, 0.f);
      for (Index g = groups.begin; g < groups.end; ++g)
        for (Index j = starts[g]; j < starts[g + 1]; ++j)
          add_scaled(weighted[g - groups.begin], items.counts[j][c], factors[j], rank);
      Multiplier::multiply(weighted, expander(c),
                           out.row_range(groups).column_range({c * width, (c + 1) * width}),
                           Write::kSubtract);
    }
  });
}

}  // namespace sameid
