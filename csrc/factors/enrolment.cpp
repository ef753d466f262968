#include "factors/enrolment.hpp"

#include <utility>

#include "base/simd.hpp"

namespace sameid {
namespace {

constexpr Index kCalmSweeps = 5;  // in a row: one small change may be a turning point

// A matrix that owns its values, which start at zero.
struct Table : Matrix<float> {
  Buffer<float> memory;
  Table(Index rows, Index columns) : Matrix<float>(nullptr, rows, columns), memory(rows * columns) {
    memory.zero();
    data = memory.data();
  }
};

template <class T>
Matrix<T> picked(Matrix<T> matrix, const std::vector<Index>& rows) {
  return {matrix.data, Index(rows.size()), matrix.columns, matrix.stride, rows.data()};
}

// The sum of each person's rows.
Table totals(Workers& workers, const People& people, Matrix<const float> values) {
  Table out(people.size(), values.columns);
  workers.run(people.size(), [&](Index person) {
    for (Index j = people.starts[person]; j < people.starts[person + 1]; ++j)
      add_scaled(out[person], 1.f, values[j], values.columns);
  });
  return out;
}

// Solves L w = T' f / v for changing f, with each item's L factored once.
class Factored {
 public:
  Factored(Workers& workers, const Subspace& subspace, Matrix<const float> counts)
      : subspace_(subspace),
        factors_(counts.rows, packed_size(subspace.rank)),
        means_(counts.rows, subspace.rank) {
    subspace.precisions(workers, counts, factors_);
    workers.run(
        counts.rows, [&] { return Cholesky<float>(subspace.rank, 0); },
        [&](Index i, Cholesky<float>& system) {
          system.unpack(factors_[i]);
          system.factor(1);
          system.pack_factor(factors_[i]);
        });
  }

  // The means of `items`, which are numbers `rows` of those factored.
  Matrix<const float> means(Workers& workers, const Items& items, const std::vector<Index>& rows) {
    const Matrix<float> out = means_.row_range({0, items.size()});
    subspace_.project(workers, items, out);
    workers.run(items.size(), [&](Index i) {
      Cholesky<float>::solve_packed(factors_[rows[i]], subspace_.rank, out[i]);
    });
    return out;
  }

 private:
  const Subspace& subspace_;
  Table factors_, means_;
};

// The people who still sweep, and their recordings.
struct Unsettled {
  std::vector<Index> people, recordings, owners, starts{0};

  void add(Index person, Range own) {
    people.push_back(person);
    for (Index j = own.begin; j < own.end; ++j) recordings.push_back(j), owners.push_back(person);
    starts.push_back(recordings.size());
  }
};

}  // namespace

void gauss_seidel(Workers& workers, const OffsetModel& model, const People& people, Index sweeps,
                  double tolerance, Matrix<float> offsets) {
  const Index count = people.size(), size = offsets.columns, width = model.sessions.width;
  const Table counts = totals(workers, people, people.recordings.counts);
  Factored sessions(workers, model.sessions, people.recordings.counts);
  std::optional<Factored> identities;
  if (model.identities) identities.emplace(workers, *model.identities, counts);

  // A sweep starts from u and from the sums less their session terms, r = sum_j f_j - N_j U x_j.
  const Table sums = totals(workers, people, people.recordings.sums), own(count, size);
  const Table shared(count, size), guess(count, size), new_sums(count, size);
  const Index extrapolated = tolerance > 0 ? count : 0;
  const Table last_sums(extrapolated, size), last_own(extrapolated, size);
  std::vector<Index> runs(count), calm(count);
  Unsettled active;
  for (Index person = 0; person < count; ++person) {
    active.add(person, people.recordings_of(person));
    std::fill_n(offsets[person], size, 0.f);
  }

  const auto finish_sweep = [&](Index person) {
    float *u = own[person], *r = sums[person], *offset = offsets[person];
    const float *vy = shared[person], *started = guess[person], *new_r = new_sums[person];
    // u = g (r - N V y), with g = prior / (1 + prior N)
    for (Index c = 0; c < counts.columns; ++c)
      for (Index i = c * width, n = 0; n < width; ++i, ++n)
        u[i] = model.prior[i] / (1 + model.prior[i] * counts[person][c]) *
               (new_r[i] - counts[person][c] * vy[i]);
    double length = 0, change = 0, agreement = 0;
    for (Index i = 0; i < size; ++i) {
      const float value = vy[i] + u[i], step = value - offset[i];
      length += value * value * model.precision[i];
      change += step * step * model.precision[i];
      agreement += (value - started[i]) * step * model.precision[i];
      offset[i] = value;
    }
    if (tolerance == 0) return void(std::copy_n(new_r, size, r));
    calm[person] = change <= tolerance * tolerance * length ? calm[person] + 1 : 0;
    // Plain sweeps need hundreds to converge: add Nesterov's momentum, dropped when it overshoots.
    if (agreement < 0) runs[person] = 0;
    const float momentum = runs[person] / (runs[person] + 3.f);
    ++runs[person];
    for (Index i = 0; i < size; ++i) {
      r[i] = new_r[i] + momentum * (new_r[i] - std::exchange(last_sums[person][i], new_r[i]));
      const float step = u[i] - std::exchange(last_own[person][i], u[i]);
      u[i] += momentum * step;
    }
  };

  for (Index sweep = 0; sweep < sweeps && !active.people.empty(); ++sweep) {
    const auto of_active = [&](Matrix<float> table) { return picked(table, active.people); };
    if (identities)  // y = L_V^-1 V'(r - N u)
      model.identities->expand(
          workers,
          identities->means(workers, {of_active(counts), of_active(sums), of_active(own)},
                            active.people),
          of_active(shared));
    for (const Index person : active.people)
      std::transform(own[person], own[person] + size, shared[person], guess[person], std::plus());
    // x_j = L_U^-1 U'(f_j - N_j (V y + u))
    Items recordings{picked(people.recordings.counts, active.recordings),
                     picked(people.recordings.sums, active.recordings),
                     picked<float>(guess, active.owners)};
    const Matrix<const float> factors = sessions.means(workers, recordings, active.recordings);
    recordings.offsets = {};
    model.sessions.residuals(workers, recordings, factors, active.starts, of_active(new_sums));
    workers.run(active.people.size(), [&](Index i) { finish_sweep(active.people[i]); });

    Unsettled remaining;
    for (const Index person : active.people)
      if (calm[person] < kCalmSweeps) remaining.add(person, people.recordings_of(person));
    active = std::move(remaining);
  }
}

void exact_isv(Workers& workers, const Subspace& sessions, double relevance, const People& people,
               Matrix<float> offsets) {
  const Items& recordings = people.recordings;
  const Index rank = sessions.rank, components = sessions.components, width = sessions.width;
  const Table counts = totals(workers, people, recordings.counts);
  const auto shrink = [&](Matrix<const float> sums) {  // u = g sums, with g = 1 / (tau + n)
    workers.run(people.size(), [&](Index person) {
      for (Index c = 0; c < components; ++c) {
        const float gain = 1 / (relevance + counts[person][c]);
        for (Index i = c * width; i < (c + 1) * width; ++i)
          offsets[person][i] = gain * sums[person][i];
      }
    });
  };

  // Eliminating u leaves K x = U'(f_j - N_j g f), with K_jk = [j = k] I + sum_c O_jk,c U_c' U_c /
  // v_c and O_jk,c = [j = k] n_jc - g_c n_jc n_kc.
  std::vector<Index> owners, first_pair{0};
  for (Index person = 0; person < people.size(); ++person) {
    owners.insert(owners.end(), people.recordings_of(person).size(), person);
    first_pair.push_back(first_pair.back() + packed_size(people.recordings_of(person).size()));
  }
  const Table couplings(first_pair.back(), components),
      blocks(first_pair.back(), packed_size(rank));
  workers.run(people.size(), [&](Index person) {
    const Range own = people.recordings_of(person);
    for (Index j = own.begin, pair = first_pair[person]; j < own.end; ++j)
      for (Index k = j; k < own.end; ++k, ++pair)
        for (Index c = 0; c < components; ++c)
          couplings[pair][c] =
              recordings.counts[j][c] *
              ((j == k) - recordings.counts[k][c] / (relevance + counts[person][c]));
  });
  sessions.precisions(workers, couplings, blocks);
  shrink(totals(workers, people, recordings.sums));
  const Table factors(recordings.size(), rank);
  sessions.project(workers, {recordings.counts, recordings.sums, picked(offsets, owners)}, factors);

  workers.run(people.size(), [&](Index person) {
    const Range own = people.recordings_of(person);
    const Index order = own.size() * rank;
    Cholesky<float> system(order, 1);
    for (Index j = 0, pair = first_pair[person]; j < order; j += rank)
      for (Index k = j; k < order; k += rank, ++pair)
        for (Index r = 0; r < rank; ++r) {
          const float* row = blocks[pair] + packed_row(r, rank);
          std::copy_n(row, rank - r, system.row(j + r) + k + r);
          for (Index s = r + 1; k > j && s < rank; ++s) system.row(j + s)[k + r] = row[s - r];
        }
    float* x = factors[own.begin];
    for (Index i = 0; i < order; ++i) system.sides()[i][0] = x[i];
    system.factor(1);
    system.solve();
    for (Index i = 0; i < order; ++i) x[i] = system.sides()[i][0];
  });
  sessions.residuals(workers, recordings, factors, people.starts, offsets);
  shrink(offsets);
}

}  // namespace sameid
