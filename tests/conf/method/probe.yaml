_target_: probe.Probe
folder: ???
hold: []
fail: []
crash: []
mark: first
