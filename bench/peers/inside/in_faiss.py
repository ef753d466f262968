import faiss
from serving import fastest, serve


def kmeans(frames, start):
    model = faiss.Kmeans(frames.shape[1], len(start), niter=10, max_points_per_centroid=10**6)
    return fastest(lambda: model.train(frames, init_centroids=start))[0], model.centroids


def search(vectors, probes):
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return fastest(lambda: index.search(probes, 10)[0], 30 if len(probes) == 1 else 2)


serve(kmeans, search)
