//! Internal to canal: changes as Entry bytes or flat JSON.
