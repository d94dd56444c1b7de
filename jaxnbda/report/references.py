"""The papers that the methods paragraphs cite."""

ALLEN_2013 = (
    "Allen J, Weinrich M, Hoppitt W, Rendell L (2013) Network-based diffusion analysis reveals cultural transmission "
    "of lobtail feeding in humpback whales. Science 340:485-488. doi:10.1126/science.1231976"
)
BURNHAM_2002 = (
    "Burnham KP, Anderson DR (2002) Model selection and multimodel inference: a practical information-theoretic "
    "approach, 2nd edition. Springer, New York."
)
CAIRNS_1987 = "Cairns SJ, Schwager SJ (1987) A comparison of association indices. Animal Behaviour 35:1454-1469."
FARINE_2015 = (
    "Farine DR, Strandburg-Peshkin A (2015) Estimating uncertainty and reliability of social network data using "
    "Bayesian inference. Royal Society Open Science 2:150367. doi:10.1098/rsos.150367"
)
FIRTH_2020 = (
    "Firth JA, Albery GF, Beck KB, Jarić I, Spurgin LG, Sheldon BC, Hoppitt W (2020) Analysing the social spread of "
    "behaviour: integrating complex contagions into network based diffusions. arXiv:2012.08925"
)
FRANZ_2009 = (
    "Franz M, Nunn CL (2009) Network-based diffusion analysis: a new method for detecting social learning. "
    "Proceedings of the Royal Society B 276:1829-1836. doi:10.1098/rspb.2008.1824"
)
HOPPITT_2010 = (
    "Hoppitt W, Boogert NJ, Laland KN (2010) Detecting social transmission in networks. "
    "Journal of Theoretical Biology 263:544-555. doi:10.1016/j.jtbi.2010.01.004"
)
KULAHCI_2016 = (
    "Kulahci IG, Rubenstein DI, Bugnyar T, Hoppitt W, Mikus N, Schwab C (2016) Social networks predict selective "
    "observation and information spread in ravens. Royal Society Open Science 3:160256. doi:10.1098/rsos.160256"
)
WILD_2018 = (
    "Wild S, Hoppitt W (2018) Choosing a sensible cut-off point: assessing the impact of uncertainty in a social "
    "network on the performance of NBDA. Primates. doi:10.1007/s10329-018-0693-4"
)
