"""The Lagrangian relaxation of a season (Caro and Gallien, 2007; Brown and Smith, 2020).

Give a slot a price in each period, and drop the limit on their number. Each product then decides alone whether to
rent one. What the products can earn in this way, plus the rent of the slots that there are, bounds every policy.
"""
