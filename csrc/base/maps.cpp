#include "base/maps.hpp"

#include "base/simd.hpp"

namespace sameid {

template <class T>
bool apply_affine(Workers& workers, Matrix<const T> rows, std::span<const T> mean,
                  Panels<const T> projection, std::span<const T> offset, Matrix<T> out) {
  const Index width = rows.columns;
  const Index step = round_up(std::max<Index>(192, (1 << 16) / width), kTileRows);
  std::atomic<bool> finite = true;
  workers.run(
      ceil_div(rows.rows, step),
      [&] { return Buffer<T>(projection.data ? std::min(step, rows.rows) * width : 0); },
      [&](Index task, Buffer<T>& scratch) {
        const Range range = block_of(task, step, rows.rows);
        const Matrix<T> result = out.row_range(range);
        const Matrix<T> centred = projection.data ? scratch.matrix(range.size(), width) : result;
        for (Index i = 0; i < range.size(); ++i)
          for (Index d = 0; d < width; d += kLanes<T>) {
            const Vec<T> x = load_first(rows[range.begin + i] + d, width - d);
            store_first(centred[i] + d, x - load_first(&mean[d], width - d), width - d);
          }
        if (projection.data) Product<T>::multiply(centred, projection, result);
        for (Index i = 0; !offset.empty() && i < range.size(); ++i)
          add_scaled(result[i], T{1}, offset.data(), result.columns);
        if (!all_finite<T>(result)) finite = false;
      });
  return finite;
}

template bool apply_affine(Workers&, Matrix<const float>, std::span<const float>,
                           Panels<const float>, std::span<const float>, Matrix<float>);
template bool apply_affine(Workers&, Matrix<const double>, std::span<const double>,
                           Panels<const double>, std::span<const double>, Matrix<double>);

void exponentiate(std::span<float> values) {
  const Index size = values.size();
  for (Index i = 0; i < size; i += kLanes<float>) {
    const Vec<float> x = load_first(&values[i], size - i);
    store_first(&values[i],
                exp_negative(x < -60 ? splat(-60.f)
                             : x > 0 ? Vec<float>{}
                                     : x),
                size - i);
  }
}

}  // namespace sameid
