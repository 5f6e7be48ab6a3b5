"""A system without clipping, to study what clipping does (Fairbank 2014, 10.3)."""

import casadi as ca

from vglgen.loop.system import Step, System


class Unclipped(System):
    def clipped(self, s: ca.SX, following: ca.SX, cost: ca.SX, context: ca.SX) -> Step:
        """The step that crosses a boundary is taken whole, and the episode ends beyond it."""
        problem = self.problem
        margins = self.boundaries(following, context)
        extras = problem("stop_costs", **self.signals(following, context))
        stops, extra = ca.SX(0), ca.SX(0)
        for i, strict in reversed(list(enumerate(problem.strict_stops))):
            beyond = (ca.lt if strict else ca.le)(margins[i], 0)
            stops, extra = ca.logic_or(stops, beyond), ca.if_else(beyond, extras[i], extra)
        final = problem.discount * (self.terminal_cost(following, context) + extra)
        return Step(following, cost + ca.if_else(stops, final, 0), ca.logic_not(stops), ca.SX(1))
