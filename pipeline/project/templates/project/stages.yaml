# paritygate's pipeline. Edit params.yaml and run `dvc repro`; this file needs no changes.
#
# plan → calibrate → export → gate_export → simplify → gate_simplify → convert → gate_target → release
#
# `plan` writes one job file per stage, with that stage's settings and tool versions, and changes it when an input that
# DVC cannot see has changed. A gate writes passed.json only when it passes, and the next stage needs that.
# `exec` takes the shell from between DVC and the stage, so that a stage ends when DVC is killed.
stages:
  plan:
    cmd: exec paritygate-stage plan
    always_changed: true
    outs:
      - artifacts/_plan

  calibrate:
    foreach: ${models}
    do:
      cmd: exec paritygate-stage calibrate ${key}
      deps:
        - artifacts/_plan/calibrate/${key}.json
        - ${item.calibration}
      outs:
        - artifacts/${key}/calibrate/output
        - artifacts/${key}/calibrate/receipt.json

  export:
    foreach: ${models}
    do:
      cmd: exec paritygate-stage export ${key}
      deps:
        - artifacts/_plan/export/${key}.json
        - ${item.checkpoint}
        - artifacts/${key}/calibrate/output
      outs:
        - artifacts/${key}/export/output
        - artifacts/${key}/export/receipt.json

  gate_export:
    foreach: ${models}
    do:
      cmd: exec paritygate-stage gate_export ${key}
      deps:
        - artifacts/_plan/gate_export/${key}.json
        - artifacts/${key}/calibrate/output
        - artifacts/${key}/export/output
      outs:
        - artifacts/${key}/export/passed.json
        - artifacts/${key}/export/ranges.json
        - artifacts/${key}/export/gate
      metrics:
        - artifacts/${key}/export/verdict.json
      plots:
        - artifacts/${key}/export/errors.csv: {x: sample, y: error}

  simplify:
    foreach: ${models}
    do:
      cmd: exec paritygate-stage simplify ${key}
      deps:
        - artifacts/_plan/simplify/${key}.json
        - artifacts/${key}/export/passed.json
      outs:
        - artifacts/${key}/simplify/output
        - artifacts/${key}/simplify/receipt.json

  gate_simplify:
    foreach: ${models}
    do:
      cmd: exec paritygate-stage gate_simplify ${key}
      deps:
        - artifacts/_plan/gate_simplify/${key}.json
        - artifacts/${key}/export/passed.json
        - artifacts/${key}/simplify/output
      outs:
        - artifacts/${key}/simplify/passed.json
        - artifacts/${key}/simplify/gate
      metrics:
        - artifacts/${key}/simplify/verdict.json
      plots:
        - artifacts/${key}/simplify/errors.csv: {x: sample, y: error}

  convert:
    foreach: ${targets}
    do:
      cmd: exec paritygate-stage convert ${key}
      deps:
        - artifacts/_plan/convert/${key}.json
        - artifacts/${item.model}/export/passed.json
        - artifacts/${item.model}/simplify/passed.json
      outs:
        - artifacts/${item.model}/targets/${key}/output
        - artifacts/${item.model}/targets/${key}/receipt.json

  gate_target:
    foreach: ${targets}
    do:
      cmd: exec paritygate-stage gate_target ${key}
      deps:
        - artifacts/_plan/gate_target/${key}.json
        - artifacts/_plan/convert/${key}.json
        - artifacts/${item.model}/export/passed.json
        - artifacts/${item.model}/simplify/passed.json
        - artifacts/${item.model}/targets/${key}/output
      outs:
        - artifacts/${item.model}/targets/${key}/passed.json
        - artifacts/${item.model}/targets/${key}/gate
      metrics:
        - artifacts/${item.model}/targets/${key}/verdict.json
      plots:
        - artifacts/${item.model}/targets/${key}/errors.csv: {x: sample, y: error}

  release:
    foreach: ${models}
    do:
      cmd: exec paritygate-stage release ${key}
      deps:
        - artifacts/_plan/release/${key}.json
        - artifacts/${key}/calibrate/receipt.json
        - artifacts/${key}/export/receipt.json
        - artifacts/${key}/export/gate
        - artifacts/${key}/simplify/receipt.json
        - artifacts/${key}/simplify/gate
        - artifacts/${key}/targets
      outs:
        # Without `persist`, DVC would delete the earlier release before this stage could refuse to replace it.
        - artifacts/${key}/release:
            persist: true
