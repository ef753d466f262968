#include "factors/em.hpp"

#include <numeric>

#include "base/simd.hpp"

namespace sameid {
namespace {

using Multiplier = Product<float>;
constexpr Index kBatch = 516;  // items: enough that adding a batch into A costs little

void add_widened(double* __restrict target, const float* __restrict source, Index size) {
  for (Index i = 0; i < size; ++i) target[i] += source[i];
}

// Equal batches of up to `most` items.
Index batch_size(Index items, Index most) {
  return std::max<Index>(1, ceil_div(items, std::max<Index>(1, ceil_div(items, most))));
}

// A += counts' E, with a last row of ones in the counts for the plain sum.
void add_second_moments(Workers& workers, Matrix<const float> counts, Matrix<const float> seconds,
                        const SecondMoments& moments) {
  constexpr Index kColumns = 256, kRows = 96;
  const Index components = counts.columns;
  const Buffer<float> turned((components + 1) * counts.rows);
  const Matrix<float> weights = turned.matrix(components + 1, counts.rows);
  Multiplier::transpose(counts, weights);
  std::fill_n(weights[components], counts.rows, 1.f);
  workers.run(
      ceil_div(seconds.columns, kColumns),
      [&] { return Buffer<float>((counts.rows + kRows) * kColumns); },
      [&](Index task, Buffer<float>& scratch) {
        const Range columns = block_of(task, kColumns, seconds.columns);
        const auto panels =
            Panels<float>::packed(&scratch[kRows * kColumns], counts.rows, columns.size());
        Multiplier::pack(seconds.column_range(columns), panels);
        for_each_block({0, weights.rows}, kRows, [&](Range rows) {
          const Matrix<float> tile{scratch.data(), rows.size(), columns.size(), kColumns};
          Multiplier::multiply(weights.row_range(rows), panels, tile);
          for (Index c = rows.begin; c < rows.end; ++c)
            add_widened(
                (c < components ? moments.weighted[c] : moments.total.data()) + columns.begin,
                tile[c - rows.begin], columns.size());
        });
      });
}

}  // namespace

double infer_factors(Workers& workers, const Subspace& subspace, const Items& items,
                     Matrix<float> means, const SecondMoments& moments) {
  constexpr Index kItemsPerTask = 4;
  const bool training = bool(moments.weighted);
  const Index rank = subspace.rank, packed = packed_size(rank);
  const Index step = batch_size(items.size(), training ? kBatch : kBatch / 2);
  const Buffer<float> triangles(step * packed);
  std::vector<double> objectives(items.size());

  for_each_block({0, items.size()}, step, [&](Range range) {
    const Items batch = items.part(range);
    const Matrix<float> matrices = triangles.matrix(batch.size(), packed);
    subspace.precisions(workers, batch.counts, matrices);
    subspace.project(workers, batch, means.row_range(range));
    const auto solve = [&](Index i, Cholesky<float>& system) {
      float* mean = means[range.begin + i];
      system.unpack(matrices[i]);
      for (Index r = 0; r < rank; ++r) system.sides()[r][0] = mean[r];
      double objective = -system.factor(1);
      for (Index r = 0; r < rank; ++r)
        objective += double(system.sides()[r][0]) * system.sides()[r][0];
      objectives[range.begin + i] = objective / 2;
      system.solve();
      for (Index r = 0; r < rank; ++r) mean[r] = system.sides()[r][0];
      if (!training) return;
      system.pack_inverse(matrices[i]);
      for (Index r = 0; r < rank; ++r)
        add_scaled(matrices[i] + packed_row(r, rank), mean[r], mean + r, rank - r);
    };
    workers.run(
        ceil_div(batch.size(), kItemsPerTask), [&] { return Cholesky<float>(rank, 1, training); },
        [&](Index task, Cholesky<float>& system) {
          const Range part = block_of(task, kItemsPerTask, batch.size());
          for (Index i = part.begin; i < part.end; ++i) solve(i, system);
        });
    if (training) add_second_moments(workers, batch.counts, matrices, moments);
  });
  return std::accumulate(objectives.begin(), objectives.end(), 0.0);
}

void add_cross_moments(Workers& workers, const Items& items, Matrix<const float> means,
                       Matrix<double> cross) {
  const Index rank = means.columns, width = items.width(), components = items.counts.columns;
  const Index step = batch_size(items.size(), kDepthBlock),
              together = std::max<Index>(1, 256 / width);
  const Buffer<float> turned(rank * step);
  for_each_block({0, items.size()}, step, [&](Range range) {
    const Matrix<float> weights = turned.matrix(rank, range.size());
    Multiplier::transpose(means.row_range(range), weights);
    workers.run(
        ceil_div(components, together),
        [&] {
          return std::pair(Buffer<float>(Panels<float>::size(step, together * width)),
                           Buffer<float>(rank * together * width));
        },
        [&](Index task, auto& scratch) {
          const Range part = block_of(task, together, components);
          const auto panels =
              Panels<float>::packed(scratch.first.data(), range.size(), part.size() * width);
          const Matrix<float> tile = scratch.second.matrix(rank, panels.columns);
          for (Index i = 0; i < range.size(); ++i) {
            items.read(range.begin + i, part, tile[0]);
            Multiplier::pack(tile.row_range({0, 1}), panels.depth_range({i, i + 1}));
          }
          Multiplier::multiply(weights, panels, tile);
          for (Index c = part.begin; c < part.end; ++c)
            for (Index r = 0; r < rank; ++r)
              add_widened(cross[c * rank + r], tile[r] + (c - part.begin) * width, width);
        });
  });
}

void update_loading(Workers& workers, Matrix<const double> weighted, Matrix<const double> cross,
                    Matrix<float> loading) {
  // A ridge of the size of E's rounding, pulling towards the old loading: the step stays an
  // ascent, and directions that the data leave open stay where they are.
  constexpr double kShift = 1e-12, kRelative = 2e-7;
  const Index rank = loading.columns, width = cross.columns;
  workers.run(
      weighted.rows, [&] { return Cholesky<double>(rank, width); },
      [&](Index c, Cholesky<double>& system) {
        const Matrix<float> own = loading.row_range({c * width, (c + 1) * width});
        const Matrix<double> solution = system.sides();
        system.unpack(weighted[c]);
        for (Index r = 0; r < rank; ++r) {
          const double ridge = kShift + kRelative * system.row(r)[r];
          for (Index d = 0; d < width; ++d)
            solution[r][d] = cross[c * rank + r][d] + ridge * own[d][r];
        }
        system.factor(kShift, kRelative);
        system.solve();
        for (Index d = 0; d < width; ++d)
          for (Index r = 0; r < rank; ++r) own[d][r] = solution[r][d];
      });
}

}  // namespace sameid
