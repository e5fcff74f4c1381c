# A character LSTM on the licences that every Debian or Ubuntu has. Each file is a client, and one more is held out.
name: text
rounds: 30
model: char-lstm
data:
  train:
    - /usr/share/common-licenses/Apache-2.0
    - /usr/share/common-licenses/Artistic
    - /usr/share/common-licenses/GFDL-1.3
    - /usr/share/common-licenses/GPL-2
    - /usr/share/common-licenses/MPL-2.0
    - /usr/share/common-licenses/LGPL-3
  test: /usr/share/common-licenses/GPL-3
  text: {unit: characters, length: 80}
local: {optimizer: adam, lr: 0.005, batch: 8, steps: 10}
evaluate: {every: 5}
