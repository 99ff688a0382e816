# Table I of Alijani et al., "Long-term Visual Place Recognition". Days follow from the stamps.
exact: true
skip_missing: true
image_topic: mono_left
techniques: [gem]
radii: [5, 25]
train: [2015-11-12-11-22-05]
galleries:
  G1: 2015-11-13-10-28-08
  G2: 2015-10-30-13-52-14
  G3: 2015-10-29-12-18-17
queries:
  Q01: 2015-09-02-10-37-32
  Q02: 2015-08-13-16-02-58
  Q03: 2015-07-03-15-23-28
  Q04: 2015-06-26-08-09-43
  Q05: 2015-05-19-14-06-38
  Q06: 2015-04-17-09-06-25
  Q07: 2015-03-24-13-47-33
  Q08: 2015-02-03-08-45-10
  Q09: {path: 2014-12-17-18-18-43, unusual: night}
  Q10: {path: 2014-11-14-16-34-33, unusual: night}
  Q11: 2014-07-14-15-42-55
  Q12: {path: 2014-07-14-14-49-50, unusual: partial}
  Q13: {path: 2014-06-26-09-53-12, unusual: partial}
  Q14: {path: 2014-06-24-14-47-45, unusual: partial}
  Q15: {path: 2014-05-19-13-05-38, unusual: partial}
