"""What an engineer would run instead, served over the same sockets.

echo    sends each message straight back: the limit of the transport and the client
script  the loop one writes first: unpack, 64 Gaussian units in numpy, pack
river   a scaler, RBF features and Bayesian linear regression from River

None of them screens its inputs, gives intervals or stores anything.
"""

import sys

import msgpack
import numpy as np
import zmq

from benchmarks.synthetic import history

OUTPUTS = ("q0", "q1", "q2", "q3")


def script():
    rng, tags = np.random.default_rng(0), history(1).frames.tags
    centres, weights = rng.random((64, len(tags))), rng.random((64, len(OUTPUTS)))

    def predict(values):
        x = (np.array([values[tag] for tag in tags]) - 42) / 16
        return (np.exp(-((x - centres) ** 2).sum(axis=1)) @ weights).tolist()

    return predict


def river():
    from river import feature_extraction, linear_model, preprocessing

    features = preprocessing.StandardScaler() | feature_extraction.RBFSampler(n_components=4)
    models = {name: linear_model.BayesianLinearRegression() for name in OUTPUTS}
    frames, labs = history(200, lab_every=1)
    for lab in labs:
        values = dict(zip(frames.tags, frames.values[int(lab.id)].tolist(), strict=True))
        features.learn_one(values)
        models[lab.output].learn_one(features.transform_one(values), lab.value)

    def predict(values):
        hidden = features.transform_one(values)
        return [float(model.predict_one(hidden)) for model in models.values()]

    return predict


def serve(name, frames_at, predictions_at):
    predict = {"echo": lambda: None, "script": script, "river": river}[name]()
    context = zmq.Context()
    frames, predictions = context.socket(zmq.PULL), context.socket(zmq.PUB)
    predictions.sndhwm = 10_000
    frames.bind(frames_at)
    predictions.bind(predictions_at)
    while frames.poll(60_000):
        try:
            while body := frames.recv(zmq.NOBLOCK):
                if predict:
                    frame = msgpack.unpackb(body)
                    values = dict(zip(OUTPUTS, predict(frame["values"]), strict=True))
                    body = msgpack.packb({"t": frame["t"], "values": values})
                predictions.send(b"prediction/peer/", zmq.SNDMORE)
                predictions.send(body)
        except zmq.Again:
            pass


if __name__ == "__main__":
    serve(*sys.argv[1:])
