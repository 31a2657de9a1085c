"""Hand-written searches, such as bisections, get the derivative of the root or the minimum that they find.

As it ran, such a loop is a step function. `brackets` finds one in the syntax tree, and `rewriting` adds calls of
`tracking` to it. The compiler and the recorder both take the rewritten tree for the function's source.
"""

from tinyad.frontend.source import REWRITERS
from tinyad.searches.rewriting import with_tracking

REWRITERS.append(with_tracking)
