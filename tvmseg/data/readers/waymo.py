from tvmseg.data.readers.reader import Reader

READER = Reader((), "", lambda source, model: None)
