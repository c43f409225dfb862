"""The parts of the default test. Their priors are fitted by benchmarks/fit_priors.py."""

from jts.statistics.default.parts.balls import Balls
from jts.statistics.default.parts.cells import FineCells
from jts.statistics.default.parts.clump import Clump
from jts.statistics.default.parts.clusters import Clusters
from jts.statistics.default.parts.common_shift import CommonShift
from jts.statistics.default.parts.correlations import Correlations
from jts.statistics.default.parts.curves import Curves
from jts.statistics.default.parts.means import Means
from jts.statistics.default.parts.one_column import OneColumn
from jts.statistics.default.parts.relations import Relations
from jts.statistics.default.parts.residuals import Residuals
from jts.statistics.default.parts.spread import Spread
from jts.statistics.default.parts.surprise import Surprise
from jts.statistics.default.parts.texture import Texture

PARTS = (
    CommonShift(),
    Means(),
    Residuals(),
    OneColumn(),
    Spread(),
    Texture(),
    Correlations(),
    Curves(),
    Surprise(),
    Relations(),
    Clump(),
    Balls(),
    Clusters(),
    FineCells(),
)
