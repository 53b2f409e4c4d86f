_target_: class_centres.ClassCentres
