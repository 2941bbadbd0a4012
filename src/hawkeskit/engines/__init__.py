"""Hot loops: plain functions of plain arrays, and the drivers that cut work into chunks."""
