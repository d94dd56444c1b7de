"""Pure, traceable array functions. They never read, print or raise.

These terms are used throughout the package, also as the names of array axes.

Terms of network-based diffusion analysis:

- naive: An individual that has not yet learned the behaviour.
- informed: An individual that has learned it.
- demonstrator: An individual that is informed from the start.
- exposure: The sum of an individual's connections to the informed individuals that are transmitting, each multiplied
  by the transmission weight of its sender.
- route: A way in which to learn. Route 0 is asocial, with an exposure of 1, and each s has a further route.
- risk set: The naive individuals that are present and able to learn at a point in time or order.
- stratum: The diffusions that share one risk set in OADA.

Terms of the computation:

- segment: An interval of a diffusion's axis in which covariates, presence and networks are constant.
- step: A point at which the likelihood evaluates a risk set. It is an event in OADA, and otherwise an interval in
  which all rates are constant apart from the baseline hazard.
- chunk: A run of consecutive steps, which one array operation processes together.
- lane: A position in a vectorised batch. It takes the next problem from a queue when its current problem is solved.
"""
