data: {train: table.csv}
