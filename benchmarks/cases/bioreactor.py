"""Fed-batch penicillin reactor (do-mpc batch_reactor): economic cost, uncertain yield and feed."""

from vglgen import Model

model = Model("bioreactor", dt=1.0, horizon=150, time_unit="h", ends=True)
Yx = model.uncertain("Yx", (0.3, 0.5))
Sin = model.uncertain("Sin", (180, 220))
X = model.state("X", start=1.0)
S = model.state("S", start=0.5)
P = model.state("P", start=0.0)
V = model.state("V", start=120.0)
u = model.control("feed", bounds=(0, 0.2))
mu = 0.02 * S / (0.05 + S + S**2 / 5)
D = u / V
model.derivative(
    [X, S, P, V],
    [(mu - D) * X, -mu * X / Yx - 0.004 * X / 1.2 + D * (Sin - S), 0.004 * X - D * P, u],
)
model.cost(-P + (u - model.previous(u)) ** 2)
model.terminal_cost(-P)
model.constrain(X <= 3.7)
model.constrain(P <= 3.0)
model.constrain(S >= -0.01)
