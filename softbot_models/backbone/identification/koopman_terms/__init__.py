"""The Koopman operators that are fitted on a calibrated rod: the known and the learnt term."""
