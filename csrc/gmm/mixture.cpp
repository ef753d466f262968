#include "gmm/mixture.hpp"

#include <limits>

namespace sameid {
namespace {

constexpr int kPruningNats = 16;
constexpr Index kLongRecording = 16 * kChunkFrames;  // from here on, threads share one recording

// The posteriors of one block of frames: a component to a row, a frame to a lane.
template <class T>
class Posteriors {
 public:
  explicit Posteriors(Index components) : values_(components * kBlockFrames), kept_(components) {}

  T* values() const { return values_.data(); }
  T log_likelihood(Index frame) const { return log_likelihoods_[frame]; }
  T inverse_total(Index frame) const { return inverse_totals_[frame]; }
  // Bit t is set if the component survives pruning for frame t.
  std::uint64_t kept(Index component) const { return kept_[component]; }
  std::uint64_t take_kept(Index component) { return std::exchange(kept_[component], 0); }

  // Replaces each l_c in values() by exp(l_c - max l), and returns the sum of ln p over the frames.
  double normalise(Index frames) {
    kept_.zero();
    for_each_block({0, ceil_div(frames, kLanes<T>)}, kAtOnce, [&](Range vectors) {
      with_constant<kAtOnce>(vectors.size(), [&](auto count) {
        normalise_lanes<count>(vectors.begin * kLanes<T>, ~std::uint64_t{0} >> (64 - frames));
      });
    });
    double total = 0;
    for (Index t = 0; t < frames; ++t) total += log_likelihoods_[t];
    require_finite(total);
    return total;
  }

 private:
  static constexpr int kAtOnce = 4;

  template <int kVectors>
  void normalise_lanes(Index first, std::uint64_t real_frames) {
    Vec<T> best[kVectors], totals[kVectors] = {};
    std::ranges::fill(best, splat(-std::numeric_limits<T>::infinity()));
    const Index components = kept_.size();
    std::uint64_t* __restrict all_kept = kept_.data();
    T* row = values() + first;
    for (Index c = 0; c < components; ++c)
      for (int v = 0; v < kVectors; ++v)
        best[v] = maximum(best[v], load(row + c * kBlockFrames + v * kLanes<T>));

    const Vec<T> limit = splat<T>(-kPruningNats);
    for (Index c = 0; c < components; ++c, row += kBlockFrames) {
      std::uint64_t kept = 0;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const Vec<T> gap = load(row + v * kLanes<T>) - best[v];
        const Vec<T> value = gap > limit ? exp_negative(maximum(gap, limit)) : Vec<T>{};
        store(row + v * kLanes<T>, value);
        totals[v] += value;
        kept |= std::uint64_t{lanes_above(gap, limit)} << (v * kLanes<T>);
      }
      all_kept[c] |= (kept << first) & real_frames;
    }
    for (int v = 0; v < kVectors; ++v) {
      store(log_likelihoods_ + first + v * kLanes<T>, best[v] + logarithm(totals[v]));
      store(inverse_totals_ + first + v * kLanes<T>, 1 / totals[v]);
    }
  }

  Buffer<T> values_;
  Buffer<std::uint64_t> kept_;
  T log_likelihoods_[kBlockFrames], inverse_totals_[kBlockFrames];
};

// One thread's state: a block of frames, its posteriors, and the sums of a chunk.
template <class T>
struct Aligner {
  const Mixture<T>& mixture;
  FrameBlock<T> block;
  Posteriors<T> posteriors;
  Index columns;  // of a row of sums, which is laid out like a row of the block
  Buffer<T> sums;

  Aligner(const Mixture<T>& mixture, int order)
      : mixture(mixture),
        block(mixture.coordinates),
        posteriors(mixture.table.rows),
        columns(order * block.half()),
        sums(mixture.table.rows * columns) {}

  // Reads the frames, and writes each l_c to `out`.
  void score(const Frames& frames, Range range, T* out) {
    block.read(frames, range, true);
    block.apply(mixture.table, out);
    for (const Index c : mixture.narrow)
      block.apply_directly(mixture.table[c], out + c * kBlockFrames);
  }

  double align(const Frames& frames, Range range) {
    score(frames, range, posteriors.values());
    return posteriors.normalise(range.size());
  }

  // Adds a narrow component's kept frames about its own mean, and marks them as done.
  void add_narrow(Index c) {
    const Index width = mixture.means.columns;
    for (std::uint64_t kept = posteriors.take_kept(c); kept; kept &= kept - 1) {
      const Index t = std::countr_zero(kept);
      const T weight = posteriors.values()[c * kBlockFrames + t] * posteriors.inverse_total(t);
      for (Index d = 0; d < block.half(); d += kLanes<T>) {
        T* target = &sums[c * columns + d];
        const Vec<T> step = load(block.rows()[t] + d) - load_first(mixture.means[c] + d, width - d);
        store(target, load(target) + weight * step);
        if (columns > block.half())
          store(target + block.half(), load(target + block.half()) + weight * step * step);
      }
    }
  }

  // Sets `sums` to those of the chunk, and returns its log-likelihood.
  double sum_chunk(const Frames& frames, Range chunk) {
    double log_likelihood = 0;
    sums.zero();
    for_each_block(chunk, kBlockFrames, [&](Range range) {
      log_likelihood += align(frames, range);
      for (const Index c : mixture.narrow) add_narrow(c);
      // Dividing the frame by its total is cheaper than dividing its posteriors.
      for (Index t = 0; t < range.size(); ++t) {
        T* row = block.rows()[t];
        for (Index d = 0; d < block.half(); d += kLanes<T>) {
          const Vec<T> x = load(row + d), weighted = x * posteriors.inverse_total(t);
          store(row + d, weighted);
          if (columns > block.half()) store(row + block.half() + d, weighted * x);
        }
      }
      const Index vectors = columns / kLanes<T>;
      for_each_block({0, vectors}, ceil_div(vectors, ceil_div(vectors, kAtOnce)), [&](Range part) {
        with_constant<kAtOnce>(part.size(),
                               [&](auto count) { add_kept<count>(part.begin * kLanes<T>); });
      });
    });
    return log_likelihood;
  }

  static constexpr int kAtOnce = 12;

  // sums_c += gamma_ct * frame_t over the kept pairs, with a component's sums in registers.
  template <int kVectors>
  void add_kept(Index first) {
    const T* frames = block.rows().data + first;
    const Index stride = block.rows().stride, components = mixture.table.rows;
    for (Index c = 0; c < components; ++c) {
      std::uint64_t kept = posteriors.kept(c);
      if (!kept) continue;
      const T* weights = posteriors.values() + c * kBlockFrames;
      T* target = &sums[c * columns + first];
      Vec<T> totals[kVectors] = {};
      for (; kept; kept &= kept - 1) {
        const Index t = std::countr_zero(kept);
#pragma GCC unroll 12
        for (int v = 0; v < kVectors; ++v)
          totals[v] =
              multiply_add(splat(weights[t]), load(frames + t * stride + v * kLanes<T>), totals[v]);
      }
#pragma GCC unroll 12
      for (int v = 0; v < kVectors; ++v)
        store(target + v * kLanes<T>, load(target + v * kLanes<T>) + totals[v]);
    }
  }
};

// From sums about the origin of the coordinates to sums about the means, in the frames' units:
// f - n m and s - 2 m f + n m^2.
template <class T, class Sum, class Out>
void write_centred(const Mixture<T>& mixture, const Sum* sums, Index half,
                   const MixtureSums<Out>& out, Index row) {
  const Index width = mixture.coordinates.width();
  const std::vector<Sum> units(mixture.coordinates.unit.begin(), mixture.coordinates.unit.end());
  const Sum* __restrict unit = units.data();
  const std::vector<T> zeros(width);
  for (Index c = 0; c < mixture.table.rows; ++c, sums += out.squares ? 2 * half : half) {
    const Sum count = sums[width];
    const bool centred = std::ranges::binary_search(mixture.narrow, c);
    const T* __restrict mean = centred ? zeros.data() : mixture.means[c];
    out.counts[row][c] = count;
    Out* __restrict first = out.sums[row] + c * width;
    for (Index d = 0; d < width; ++d) first[d] = (sums[d] - count * mean[d]) * unit[d];
    if (!out.squares) continue;
    Out* __restrict second = out.squares[row] + c * width;
    for (Index d = 0; d < width; ++d)
      second[d] = std::max<Sum>(sums[half + d] - mean[d] * (2 * sums[d] - count * mean[d]), 0) *
                  unit[d] * unit[d];
  }
}

// The sums over a range of any length, into one row. Returns the log-likelihood.
template <class T, class Out>
double sum_range(Workers& workers, const Frames& frames, Range range, const Mixture<T>& mixture,
                 const MixtureSums<Out>& out, Index row) {
  const int order = out.squares ? 2 : 1;
  const Index half = round_up(mixture.coordinates.width() + 1, kLanes<T>);
  std::vector<double> totals(mixture.table.rows * order * half);
  double log_likelihood = 0;
  workers.run(
      ceil_div(range.size(), kChunkFrames), [&] { return Aligner<T>(mixture, order); },
      [&](Index number, Aligner<T>& aligner) {
        const Range chunk = block_of(number, kChunkFrames, range.size());
        const double part =
            aligner.sum_chunk(frames, {range.begin + chunk.begin, range.begin + chunk.end});
        workers.in_order(number, [&] {
          for (Index i = 0; i < aligner.sums.size(); ++i) totals[i] += aligner.sums[i];
          log_likelihood += part;
        });
      });
  write_centred(mixture, totals.data(), half, out, row);
  return log_likelihood;
}

// The sum over a block's frames of change_c, at the c with the highest world_c + share * change_c.
template <class T>
double synchronous_total(const T* world, const T* changes, Index components, Index frames,
                         T share) {
  constexpr Index kAtOnce = 4;
  double total = 0;
  for (Index first = 0; first < frames; first += kAtOnce * kLanes<T>) {
    Vec<T> best[kAtOnce], chosen[kAtOnce] = {};
    std::ranges::fill(best, splat(-std::numeric_limits<T>::infinity()));
    for (Index c = 0; c < components; ++c)
#pragma GCC unroll 4
      for (Index v = 0; v < kAtOnce; ++v) {
        const Index at = c * kBlockFrames + first + v * kLanes<T>;
        const Vec<T> change = load(changes + at);
        const Vec<T> value = multiply_add(splat(share), change, load(world + at));
        chosen[v] = value > best[v] ? change : chosen[v];
        best[v] = maximum(best[v], value);
      }
    for (Index t = 0; t < std::min(kAtOnce * kLanes<T>, frames - first); ++t) {
      require_finite(best[t / kLanes<T>][t % kLanes<T>]);
      total += chosen[t / kLanes<T>][t % kLanes<T>];
    }
  }
  return total;
}

}  // namespace

template <class T>
void MixtureKernels<T>::log_likelihoods(Workers& workers, const Frames& frames,
                                        const Mixture<T>& mixture, std::span<double> out) {
  workers.run(
      ceil_div(frames.size(), kChunkFrames), [&] { return Aligner<T>(mixture, 0); },
      [&](Index chunk, Aligner<T>& aligner) {
        for_each_block(block_of(chunk, kChunkFrames, frames.size()), kBlockFrames,
                       [&](Range range) {
                         aligner.align(frames, range);
                         for (Index t = 0; t < range.size(); ++t)
                           out[range.begin + t] = aligner.posteriors.log_likelihood(t);
                       });
      });
}

template <class T>
double MixtureKernels<T>::total_statistics(Workers& workers, const Frames& frames,
                                           const Mixture<T>& mixture,
                                           const MixtureSums<double>& out) {
  return sum_range(workers, frames, {0, frames.size()}, mixture, out, 0);
}

template <class T>
void MixtureKernels<T>::statistics(Workers& workers, const Frames& frames,
                                   const Mixture<T>& mixture, const MixtureSums<float>& out) {
  workers.run(
      frames.recordings(), [&] { return Aligner<T>(mixture, out.squares ? 2 : 1); },
      [&](Index recording, Aligner<T>& aligner) {
        const Range range = frames.range_of(recording);
        if (range.size() <= kChunkFrames) {
          aligner.sum_chunk(frames, range);
          write_centred(mixture, aligner.sums.data(), aligner.block.half(), out, recording);
        } else if (range.size() < kLongRecording) {
          Workers alone(1, [&] { workers.check(); });
          sum_range(alone, frames, range, mixture, out, recording);
        }
      });
  for (Index recording = 0; recording < frames.recordings(); ++recording)
    if (const Range range = frames.range_of(recording); range.size() >= kLongRecording)
      sum_range(workers, frames, range, mixture, out, recording);
}

template <class T>
void MixtureKernels<T>::log_ratios(Workers& workers, const Frames& frames,
                                   const Mixture<T>& mixture, Matrix<const T> changes,
                                   std::optional<double> world_weight, Matrix<float> out) {
  constexpr Index kModelsAtOnce = 32;  // they share the mixture's own likelihoods
  const Index components = mixture.table.rows, groups = ceil_div(changes.rows, kModelsAtOnce);
  const Index size = components * kBlockFrames;
  const auto table_of = [&](Index model) {
    return Matrix<const T>{changes[model], components, changes.columns / components};
  };
  workers.run(
      frames.recordings() * groups,
      [&] { return std::pair(Aligner<T>(mixture, 0), Buffer<T>(size)); },
      [&](Index task, auto& scratch) {
        Aligner<T>& aligner = scratch.first;
        T *values = aligner.posteriors.values(), *shared = scratch.second.data();
        const Index recording = task / groups;
        const Range models = block_of(task % groups, kModelsAtOnce, changes.rows);
        double totals[kModelsAtOnce] = {};
        for_each_block(frames.range_of(recording), kBlockFrames, [&](Range range) {
          workers.check();
          aligner.score(frames, range, shared);
          if (world_weight) {
            for (Index m = models.begin; m < models.end; ++m) {
              aligner.block.apply(table_of(m), values);
              totals[m - models.begin] +=
                  synchronous_total<T>(shared, values, components, range.size(), 1 - *world_weight);
            }
            return;
          }
          std::copy_n(shared, size, values);
          const double reference = aligner.posteriors.normalise(range.size());
          for (Index m = models.begin; m < models.end; ++m) {
            std::copy_n(shared, size, values);
            aligner.block.apply(table_of(m), values, Write::kAdd);
            totals[m - models.begin] += aligner.posteriors.normalise(range.size()) - reference;
          }
        });
        for (Index m = models.begin; m < models.end; ++m)
          out[m][recording] = totals[m - models.begin] / frames.range_of(recording).size();
      });
}

template struct MixtureKernels<float>;
template struct MixtureKernels<double>;

}  // namespace sameid
