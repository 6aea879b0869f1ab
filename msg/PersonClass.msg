string id                  # id of a TrackedPerson
string label               # empty if unknown
float32 label_confidence   # in (0, 1]; 0 if unspecified
string action              # empty if unknown
float32 action_confidence  # in (0, 1]; 0 if unspecified
