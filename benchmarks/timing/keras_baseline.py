"""The paper's Appendix F in Keras, on one thread, for all its epochs.

`recipe.py` runs this file. It needs only NumPy and TensorFlow, so it can live elsewhere.
Usage: python keras_baseline.py LABELS.npy EPOCHS SPIN...    Prints one line of JSON a spin.
"""

import json
import sys
import time

import keras
import numpy as np
import tensorflow as tf

DEPTH, WIDTH, BATCH = 3, 25, 5000


def screening_loss(centred_one_hot: tf.Tensor, energies: tf.Tensor) -> tf.Tensor:
    return tf.exp(-tf.reduce_sum(centred_one_hot * energies, axis=-1))


def fit(labels: np.ndarray, spin: int, epochs: int) -> dict[str, float]:
    n_outcomes = int(labels.max()) + 1
    others = np.linspace(-1, 1, n_outcomes, dtype=np.float32)[np.delete(labels, spin, axis=1)]
    targets = np.eye(n_outcomes, dtype=np.float32)[labels[:, spin]] - 1 / n_outcomes
    # Batches are cut once and only their order is shuffled, so feeding costs next to nothing.
    steps = -(-len(labels) // BATCH)
    batches = tf.data.Dataset.from_tensor_slices((others, targets)).batch(BATCH).cache()
    hidden = [keras.layers.Dense(WIDTH, "swish") for _ in range(DEPTH)]
    net = keras.Sequential([keras.Input(others.shape[1:]), *hidden, keras.layers.Dense(n_outcomes)])
    rate = keras.optimizers.schedules.InverseTimeDecay(8e-3, decay_steps=1000, decay_rate=1)
    net.compile(keras.optimizers.Adam(rate), screening_loss, steps_per_execution=steps)
    losses = net.fit(
        batches.shuffle(steps).repeat(),
        epochs=epochs,
        steps_per_epoch=steps,
        shuffle=False,
        verbose=0,
    ).history["loss"]
    return {"spin": spin, "epochs": len(losses), "loss": losses[-1]}


if __name__ == "__main__":
    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    keras.utils.set_random_seed(0)
    shots, (epochs, *spins) = np.load(sys.argv[1]), map(int, sys.argv[2:])
    for chosen in spins:
        started = time.process_time()
        facts = fit(shots, chosen, epochs)
        print(json.dumps(facts | {"cpu_seconds": time.process_time() - started}), flush=True)
