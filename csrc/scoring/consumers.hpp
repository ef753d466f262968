// What is done with tiles of scores. Only `store_scores` holds them all.
#pragma once

#include "scoring/source.hpp"

namespace sameid {

// `out` is (models, probes).
void store_scores(Workers& workers, Source& source, Matrix<float> out);

// Each probe's k best models, best first, the earlier model on a tie. Both are (probes, k).
void keep_best(Workers& workers, Source& source, Matrix<float> scores, Matrix<Index> models);

struct MomentsRequest {
  bool of_probes;  // each probe's scores against all models, or each model's against all probes
  Index top;       // use only so many of the highest scores
  std::span<const Index> model_people, probe_people;  // if given, pairs of one person are left out
};

// The mean and the sample deviation of each item's scores, into `out` (items, 2).
// The deviation is 1 where the scores do not vary.
void take_moments(Workers& workers, Source& source, const MomentsRequest& request,
                  Matrix<double> out);

}  // namespace sameid
