# The redundant aliases mark the names as public (PEP 484). lazy_loader requires relative imports.
from .analyses.batch import fit_batch as fit_batch
from .analyses.bootstrap.api import bootstrap as bootstrap
from .analyses.check.api import check as check
from .analyses.compare.api import compare as compare
from .analyses.compare.saved import read_comparison as read_comparison
from .analyses.fit.api import fit as fit
from .analyses.impute.api import impute as impute
from .analyses.likelihood import log_likelihood as log_likelihood
from .analyses.power.api import power as power
from .analyses.sample.api import sample as sample
from .analyses.simulate.api import simulate as simulate
from .analyses.sweep.api import sweep as sweep
from .analyses.uncertainty.api import uncertainty as uncertainty
from .data.diffusion import Diffusion as Diffusion
from .data.sightings.example import example_sightings as example_sightings
from .data.sightings.sightings import Sightings as Sightings
from .data.sightings.sightings import read_sightings as read_sightings
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import InputError as InputError
from .specification.transmission import TransmissionRule as TransmissionRule
from .study.nbda.conversion import from_nbda as from_nbda
from .study.stbayes import from_stbayes as from_stbayes
from .study.study import Study as Study
from .study.study_file import read_study as read_study
from .study.template import write_template as write_template
from .study.writer import write_study as write_study

__version__: str
