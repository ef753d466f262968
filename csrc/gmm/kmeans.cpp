#include "gmm/kmeans.hpp"

#include <array>
#include <limits>
#include <numeric>

namespace sameid {
namespace {

// One thread's sums over one chunk of frames.
template <class T>
class Assigner {
 public:
  Assigner(Coordinates coordinates, Matrix<const T> table)
      : block_(coordinates),
        table_(table),
        width_(coordinates.width()),
        unit_(coordinates.unit[0]),
        closeness_(kClustersAtOnce * kBlockFrames),
        sums_(table.rows * 2 * block_.half()),
        clusters_(table.rows) {}

  void assign(const Frames& frames, Range chunk, std::span<Index> labels) {
    sums_.zero();
    std::ranges::fill(clusters_, Cluster{});
    for_each_block(chunk, kBlockFrames, [&](Range range) {
      block_.read(frames, range, false);
      const auto nearest = find_nearest();
      for (Index t = 0; t < range.size(); ++t) {
        add_frame(block_.rows()[t], range.begin + t, nearest[t]);
        if (!labels.empty()) labels[range.begin + t] = nearest[t];
      }
    });
  }

  void add_to(const ClusterSums& out) const {
    double total = 0;
    for (Index c = 0; c < table_.rows; ++c) {
      const T* sums = &sums_[c * 2 * block_.half()];
      for (Index d = 0; d < width_; ++d) {
        out.sums[c][d] += sums[d] * unit_;
        out.squares[c][d] += sums[block_.half() + d] * unit_ * unit_;
      }
      out.counts[c] += clusters_[c].count;
      total += clusters_[c].distortion;
      if (const double distance = clusters_[c].farthest * unit_ * unit_; distance > out.farthest[c])
        out.farthest[c] = distance, out.farthest_frame[c] = clusters_[c].farthest_frame;
    }
    require_finite(total);
  }

 private:
  static constexpr Index kClustersAtOnce = 60;  // their scores stay in the level 1 cache
  using Label = LaneOf<Mask<T>>;
  struct Cluster {
    Index count = 0, farthest_frame = 0;
    T farthest = 0, distortion = 0;
  };

  // argmax over c of x'm_c - |m_c|^2 / 2
  std::array<Label, kBlockFrames> find_nearest() {
    constexpr Index kVectors = kBlockFrames / kLanes<T>;
    Vec<T> best[kVectors];
    Mask<T> nearest[kVectors] = {};
    std::ranges::fill(best, splat(-std::numeric_limits<T>::infinity()));
    for_each_block({0, table_.rows}, kClustersAtOnce, [&](Range part) {
      block_.apply(table_.row_range(part), closeness_.data());
      for (Index first = 0; first * kLanes<T> < block_.size(); first += 4)
        for (Index c = 0; c < part.size(); ++c)
#pragma GCC unroll 4
          for (Index v = first; v < first + 4; ++v) {
            const Vec<T> value = load(&closeness_[c * kBlockFrames + v * kLanes<T>]);
            nearest[v] = value > best[v] ? Mask<T>{} + Label(part.begin + c) : nearest[v];
            best[v] = maximum(best[v], value);
          }
    });
    return std::bit_cast<std::array<Label, kBlockFrames>>(nearest);
  }

  void add_frame(const T* frame, Index position, Index c) {
    T *sums = &sums_[c * 2 * block_.half()], *squares = sums + block_.half();
    Vec<T> distances{};
    for (Index d = 0; d < width_; d += kLanes<T>) {
      const Vec<T> step = load_first(frame + d, width_ - d) - load_first(table_[c] + d, width_ - d);
      store(sums + d, load(sums + d) + step);
      store(squares + d, multiply_add(step, step, load(squares + d)));
      distances = multiply_add(step, step, distances);
    }
    const T distance = lane_sum(distances);
    Cluster& cluster = clusters_[c];
    cluster.count += 1;
    cluster.distortion += distance;
    cluster.farthest_frame = distance > cluster.farthest ? position : cluster.farthest_frame;
    cluster.farthest = std::max(cluster.farthest, distance);
  }

  FrameBlock<T> block_;
  Matrix<const T> table_;
  Index width_;
  double unit_;
  Buffer<T> closeness_, sums_;
  std::vector<Cluster> clusters_;
};

}  // namespace

template <class T>
void assign_clusters(Workers& workers, const Frames& frames, Coordinates coordinates,
                     Matrix<const T> table, const ClusterSums& out) {
  workers.run(
      ceil_div(frames.size(), kChunkFrames), [&] { return Assigner<T>(coordinates, table); },
      [&](Index chunk, Assigner<T>& assigner) {
        assigner.assign(frames, block_of(chunk, kChunkFrames, frames.size()), out.labels);
        workers.in_order(chunk, [&] { assigner.add_to(out); });
      });
}

template void assign_clusters(Workers&, const Frames&, Coordinates, Matrix<const float>,
                              const ClusterSums&);
template void assign_clusters(Workers&, const Frames&, Coordinates, Matrix<const double>,
                              const ClusterSums&);

Index seed_clusters(Workers& workers, Matrix<const float> frames, Matrix<const double> uniform,
                    std::span<Index> chosen) {
  constexpr Index kStep = kLanes<float>;
  const Index groups = ceil_div(frames.rows, kStep), padded = groups * kStep;
  const Buffer<float> columns(padded * frames.columns);  // each vector of frames is contiguous
  for (Index g = 0; g < groups; ++g)
    Product<float>::pack_transposed(
        frames.row_range(block_of(g, kStep, frames.rows)),
        {&columns[g * kStep * frames.columns], frames.columns, kStep, kStep, 0});

  // Each frame's squared distance to the nearest centre, now and with each candidate added.
  const Buffer<float> nearest(padded), tried(kSeedCandidates * padded);
  nearest.zero();
  std::fill_n(nearest.data(), frames.rows, std::numeric_limits<float>::infinity());
  std::vector<double> cumulative(frames.rows);
  std::array<Index, kSeedCandidates> candidates;
  candidates.fill(uniform[0][0] * frames.rows);

  for (Index centre = 0; centre < uniform.rows; ++centre) {
    workers.check();
    if (centre > 0) {
      std::inclusive_scan(nearest.data(), nearest.data() + frames.rows, cumulative.begin(),
                          std::plus<double>(), 0.0);
      require_finite(cumulative.back());
      if (cumulative.back() == 0) return centre;
      for (Index i = 0; i < kSeedCandidates; ++i)
        candidates[i] = std::upper_bound(cumulative.begin(), cumulative.end() - 1,
                                         uniform[centre][i] * cumulative.back()) -
                        cumulative.begin();
    }
    Vec<float> potentials[kSeedCandidates] = {};
    const float* rows[kSeedCandidates];
    for (Index i = 0; i < kSeedCandidates; ++i) rows[i] = frames[candidates[i]];
    for (Index g = 0; g < groups; ++g) {
      Vec<float> distances[kSeedCandidates] = {};
      for (Index d = 0; d < frames.columns; ++d) {
        const Vec<float> x = load(&columns[(g * frames.columns + d) * kStep]);
#pragma GCC unroll 8
        for (Index i = 0; i < kSeedCandidates; ++i)
          distances[i] = multiply_add(x - rows[i][d], x - rows[i][d], distances[i]);
      }
      const Vec<float> known = load(&nearest[g * kStep]);
#pragma GCC unroll 8
      for (Index i = 0; i < kSeedCandidates; ++i) {
        const Vec<float> closer = distances[i] < known ? distances[i] : known;
        store(&tried[i * padded + g * kStep], closer);
        potentials[i] += closer;
      }
    }
    const Index best = std::ranges::min_element(potentials, {}, lane_sum<Vec<float>>) - potentials;
    chosen[centre] = candidates[best];
    std::copy_n(&tried[best * padded], padded, nearest.data());
  }
  return uniform.rows;
}

}  // namespace sameid
