"""The Okabe–Ito colors, which jaxreg's own plots use."""

BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
PINK = "#CC79A7"
LIGHT_BLUE = "#56B4E9"
PALETTE = [BLUE, ORANGE, GREEN, PINK]
