#include "scoring/consumers.hpp"

#include "base/simd.hpp"
#include "scoring/leaders.hpp"
#include "scoring/moments.hpp"

namespace sameid {
namespace {

constexpr Index kStep = kLanes<float>, kPanel = kPanelWidth<float>;

// Hands consume(models, probes, tile) every tile, on any thread and in any order. With `out`,
// the tiles are parts of that matrix.
template <class Consume>
void walk(Workers& workers, Source& source, Matrix<float> out, Consume consume) {
  source.prepare(workers);
  const Source::Shape size = source.size(), shape = source.tile_shape();
  if (!size.models || !size.probes) return;
  const Index width = std::min(shape.probes, size.probes), across = ceil_div(size.probes, width);
  // A task is long enough that looking for Ctrl-C costs nothing, but each thread gets its share.
  // Where the cuts fall changes no score.
  const Index threads = source.is_slight() ? 1 : workers.threads();
  const Index most = round_up(std::max<Index>(256, 16384 / width), shape.models);
  const Index down = round_up(ceil_div(size.models, most), across < 4 * threads ? threads : 1);
  const Index task_height = round_up(ceil_div(size.models, down), size.probes > 1 ? kTileRows : 32);
  const Index height = std::min({shape.models, task_height, size.models});
  workers.run(
      ceil_div(size.models, task_height) * across,
      [&] {
        return std::pair(source.make_scratch(width), Buffer<float>(out ? 0 : height * width));
      },
      [&](Index task, auto& memory) {
        const Range probes = block_of(task % across, width, size.probes);
        for_each_block(
            block_of(task / across, task_height, size.models), height, [&](Range models) {
              const Matrix<float> tile = out ? out.row_range(models).column_range(probes)
                                             : memory.second.matrix(models.size(), probes.size());
              source.fill(workers, models, probes, tile, memory.first);
              consume(models, probes, tile);
            });
      });
}

}  // namespace

void store_scores(Workers& workers, Source& source, Matrix<float> out) {
  walk(workers, source, out, [](Range, Range, Matrix<float>) {});
}

void keep_best(Workers& workers, Source& source, Matrix<float> scores, Matrix<Index> models) {
  Leaders leaders(scores.rows, scores.columns);
  std::vector<std::mutex> locks(ceil_div(scores.rows, kPanel));
  walk(workers, source, {}, [&](Range rows, Range probes, Matrix<const float> tile) {
    std::lock_guard lock(locks[probes.begin / kPanel]);
    leaders.offer(rows.begin, probes.begin, tile);
  });
  leaders.write(workers, scores, models);
}

void take_moments(Workers& workers, Source& source, const MomentsRequest& request,
                  Matrix<double> out) {
  source.prepare(workers);
  const Source::Shape size = source.size();
  const Index cohort = request.of_probes ? size.models : size.probes;
  const Index items =
      std::min<Index>(out.rows, request.of_probes ? std::max<Index>(kPanel, 64) : 48);
  if (!items) return;
  constexpr Index kPart = 384;  // of the cohort at a time
  const auto own = request.of_probes ? request.probe_people : request.model_people;
  const auto others = request.of_probes ? request.model_people : request.probe_people;
  struct Memory {
    Buffer<float> scratch, tile, rows;
    std::vector<float> undecided;
  };
  const Index stride = round_up(cohort, kStep);

  workers.run(
      ceil_div(out.rows, items),
      [&] {
        return Memory{source.make_scratch(kPart),
                      Buffer<float>(items * kPart),
                      Buffer<float>(items * stride),
                      {}};
      },
      [&](Index task, Memory& memory) {
        const Range range = block_of(task, items, out.rows);
        const Matrix<float> rows = memory.rows.matrix(range.size(), stride);
        for_each_block({0, cohort}, kPart, [&](Range part) {
          workers.check();
          if (!request.of_probes)
            return source.fill(workers, range, part, rows.column_range(part), memory.scratch);
          if (range.size() == 1)  // a column is a row already
            return source.fill(workers, part, range, {rows[0] + part.begin, part.size(), 1},
                               memory.scratch);
          const Matrix<float> tile = memory.tile.matrix(part.size(), range.size());
          source.fill(workers, part, range, tile, memory.scratch);
          Product<float>::transpose(tile, rows.column_range(part));
        });
        for (Index item = range.begin; item < range.end; ++item) {
          float* row = rows[item - range.begin];
          Index count = own.empty() ? cohort : 0;
          for (Index j = 0; !own.empty() && j < cohort; ++j)
            if (others[j] != own[item]) row[count++] = row[j];
          const Moments moments = top_moments(row, count, request.top, memory.undecided);
          out[item][0] = moments.mean, out[item][1] = moments.deviation;
        }
      });
}

}  // namespace sameid
