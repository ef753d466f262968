#include "plda/likelihood.hpp"

#include <cmath>
#include <vector>

#include "base/simd.hpp"

namespace sameid {
namespace {

// For one n: 1 / (1 + n psi), and the sum of ln(1 + n psi). Sizes often repeat.
struct Posterior {
  std::span<const double> psi;
  std::vector<double> variances = std::vector<double>(psi.size());
  double size = -1, log_determinant = 0;

  void set_size(double n) {
    if (n == size) return;
    size = n, log_determinant = 0;
    for (std::size_t k = 0; k < psi.size(); ++k) {
      variances[k] = 1 / (1 + n * psi[k]);
      log_determinant += std::log1p(n * psi[k]);
    }
  }
};

}  // namespace

void set_evidence(Workers& workers, std::span<const double> psi, std::span<const double> sizes,
                  Matrix<const double> sums, std::span<double> out) {
  constexpr Index kRows = 1024;
  workers.run(ceil_div(sums.rows, kRows), [&](Index task) {
    Posterior posterior{psi};
    const Range rows = block_of(task, kRows, sums.rows);
    for (Index i = rows.begin; i < rows.end; ++i) {
      posterior.set_size(sizes[i]);
      double total = -posterior.log_determinant;
      for (Index k = 0; k < sums.columns; ++k)
        total += sums[i][k] * sums[i][k] * posterior.variances[k];
      out[i] = total / 2;
    }
  });
}

double expect_identities(Workers& workers, const ClassRows& classes, Panels<const double> projector,
                         std::span<const double> psi, const IdentityMoments& out) {
  constexpr Index kRows = 256;
  const Index rank = psi.size(), width = classes.sums.columns,
              padded = round_up(rank, kLanes<double>);
  // One product gives all moments: h' [f | J h | h].
  const Index columns = width + 2 * rank;
  double evidence = 0;
  struct Memory {
    Buffer<double> means, panels, row, moments;
  };
  workers.run(
      ceil_div(classes.sums.rows, kRows),
      [&] {
        return Memory{Buffer<double>(kRows * padded),
                      Buffer<double>(Panels<double>::size(kRows, columns)), Buffer<double>(columns),
                      Buffer<double>(rank * columns)};
      },
      [&](Index task, Memory& memory) {
        const Range rows = block_of(task, kRows, classes.sums.rows);
        const Matrix<double> means{memory.means.data(), rows.size(), rank, padded};
        const Matrix<double> moments = memory.moments.matrix(rank, columns);
        const auto panels = Panels<double>::packed(memory.panels.data(), rows.size(), columns);
        Product<double>::multiply(classes.sums.row_range(rows), projector, means);

        Posterior posterior{psi};
        std::vector<double> variances(2 * rank), first(2 * rank);  // plain, then weighted by J
        double total = 0;
        for (Index i = 0; i < rows.size(); ++i) {
          const double size = classes.sizes[rows.begin + i],
                       copies = classes.multiplicity[rows.begin + i];
          double *h = means[i], *row = memory.row.data();
          posterior.set_size(size);
          std::copy_n(classes.sums[rows.begin + i], width, row);
          std::copy_n(h, rank, row + width);
          for (Index k = 0; k < rank; ++k) h[k] *= posterior.variances[k];
          total += (dot(h, row + width, rank) - copies * posterior.log_determinant) / 2;
          for (Index k = 0; k < rank; ++k)
            row[width + k] = size * h[k], row[width + rank + k] = h[k];
          Product<double>::pack(memory.row.matrix(1, columns), panels.depth_range({i, i + 1}));
          for (const Index by_size : {0, 1}) {
            const double weight = by_size ? size : 1;
            add_scaled(&variances[by_size * rank], copies * weight, posterior.variances.data(),
                       rank);
            add_scaled(&first[by_size * rank], weight, h, rank);
          }
        }
        Product<double>::multiply(Left<double>::transpose_of(means), panels, moments);

        workers.in_order(task, [&] {
          evidence += total;
          for (Index k = 0; k < rank; ++k) {
            add_scaled(out.cross[k], 1.0, moments[k], width);
            add_scaled(out.weighted[k], 1.0, moments[k] + width, rank);
            add_scaled(out.plain[k], 1.0, moments[k] + width + rank, rank);
            out.plain[k][k] += variances[k], out.weighted[k][k] += variances[rank + k];
            out.first[0][k] += first[k], out.first[1][k] += first[rank + k];
          }
        });
      });
  return evidence;
}

void score_weighted(Workers& workers, std::span<const float> psi, Matrix<const float> models,
                    Matrix<const float> probes, Matrix<float> out) {
  using Floats = Vec<float>;
  constexpr Index kStep = kLanes<float>, kModels = 256, kFactors = 3;
  const Index rank = psi.size(), across = ceil_div(probes.rows, kStep);
  workers.run(
      ceil_div(models.rows, kModels) * across, [&] { return Buffer<float>((rank + 2) * kStep); },
      [&](Index task, Buffer<float>& lanes) {  // a probe to a lane
        const Range columns = block_of(task % across, kStep, probes.rows);
        const Range rows = block_of(task / across, kModels, models.rows);
        Product<float>::pack_transposed(probes.row_range(columns),
                                        {lanes.data(), rank + 2, kStep, kStep, 0});
        for (Index i = rows.begin; i < rows.end; ++i) {
          const float* model = models[i];
          const Floats size = load(&lanes[rank * kStep]) + model[rank];
          // The sum of logarithms is the logarithm of a product, whose exponent is kept apart.
          Floats squares{}, mantissa = splat(1.f);
          Mask<float> exponent{};
          for_each_block({0, rank}, kFactors, [&](Range part) {
            for (Index k = part.begin; k < part.end; ++k) {
              const Floats precision = multiply_add(size, splat(psi[k]), splat(1.f));
              const Floats sum = load(&lanes[k * kStep]) + model[k];
              squares = multiply_add(sum, sum / precision, squares);
              mantissa *= precision;
            }
            exponent += (Mask<float>(mantissa) >> 23) - 127;
            mantissa = Floats((Mask<float>(mantissa) & 0x007fffff) | 0x3f800000);
          });
          const Floats logs =
              logarithm(mantissa) + __builtin_convertvector(exponent, Floats) * 0.693147181f;
          store_first(out[i] + columns.begin,
                      (squares - logs) * 0.5f - model[rank + 1] - load(&lanes[(rank + 1) * kStep]),
                      columns.size());
        }
      });
}

}  // namespace sameid
