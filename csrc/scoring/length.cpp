#include "scoring/length.hpp"

#include <cmath>

#include "base/simd.hpp"

namespace sameid {

template <class T>
bool normalise_lengths(Workers& workers, Matrix<const T> rows, double length, Matrix<T> out) {
  const Index width = rows.columns, step = ceil_div(1 << 18, width);
  std::atomic<bool> sound = true;
  workers.run(ceil_div(rows.rows, step), [&](Index task) {
    const Range range = block_of(task, step, rows.rows);
    for (Index i = range.begin; i < range.end; ++i) {
      const T* row = rows[i];
      T squares = dot(row, row, width);
      if (!(squares > T(1e-30) && squares < T(1e30))) {  // the squares left the type's range
        T largest = 0;
        for (Index d = 0; d < width; ++d) largest = std::max(largest, std::abs(row[d]));
        for (Index d = 0; d < width; ++d) out[i][d] = row[d] / largest;
        row = out[i];
        squares = dot(row, row, width);
        if (!std::isfinite(squares)) sound = false;
      }
      const T scale = length / std::sqrt(double(squares));
      for (Index d = 0; d < width; d += kLanes<T>)
        store_first(out[i] + d, load_first(row + d, width - d) * scale, width - d);
    }
  });
  return sound;
}

template bool normalise_lengths(Workers&, Matrix<const float>, double, Matrix<float>);
template bool normalise_lengths(Workers&, Matrix<const double>, double, Matrix<double>);

}  // namespace sameid
