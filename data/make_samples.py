#!/usr/bin/env python3
"""Write calibration samples for example.onnx: make_samples.py FILE. Needs numpy.

Each is a picture of a few coloured boxes, with some grain.
"""

import sys

import numpy as np

SAMPLES, SIDE = 48, 96


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    random = np.random.default_rng(0)
    images = random.normal(0, 0.05, (SAMPLES, 1, 3, SIDE, SIDE)).astype(np.float32)
    for image in images:
        for _ in range(6):
            (top, bottom), (left, right) = np.sort(random.integers(0, SIDE, (2, 2)))
            image[0, :, top:bottom, left:right] += random.uniform(-1, 1, (3, 1, 1))
    np.savez(sys.argv[1], image=images)


if __name__ == "__main__":
    main()
