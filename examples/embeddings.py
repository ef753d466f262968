"""A calibrated back end for vectors from any extractor. Random ones stand in for yours."""

import numpy as np

import sameid

rng = np.random.default_rng(0)
people = np.arange(3000) // 10
vectors = rng.normal(size=(300, 32))[people] + rng.normal(0, 0.8, (3000, 32))
trains, enrols = people < 200, np.arange(3000) % 10 < 3

system = sameid.recipe("default", "embedding").fit(vectors[trains], people[trains])
print(system.steps[-1].summary_)

gallery = system.enroll(vectors[~trains & enrols], people[~trains & enrols])
probes, owners = vectors[~trains & ~enrols], people[~trains & ~enrols]
errors = sameid.evaluate(gallery.score(probes), gallery.identities[:, None] == owners)
print(f"EER {errors.eer:.2%}")

print(gallery.verify(200, probes[0], false_accept_rate=0.001))
print(gallery.identify(probes[0]))
