//! Internal to canal: checkpoints and schema history.
